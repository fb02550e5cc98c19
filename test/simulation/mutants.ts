import type { Promised } from './outcome.js';

/** A file under src/, text that its compiled form holds once, and what to put there. */
export type Patch = readonly [file: string, from: string, to: string];

export interface Mutant {
  readonly patches: readonly Patch[];
  /** The promise that the simulation must find broken. */
  readonly breaks: Promised;
}

/** By the safeguard that each lacks. In regressions/, the history of the same name catches it. */
export const MUTANTS: Record<string, Mutant> = {
  'claim-before-release': {
    breaks: 'jobs',
    patches: [['agent/shares/course.ts', "hasLanded ? 'Release' : 'AwaitPush'", "'Release'"]],
  },
  'drain-before-handover': {
    breaks: 'jobs',
    patches: [['release/jobs/handover.ts', "(handover === 'Force')", '(true)']],
  },
  'memory-of-runs': {
    breaks: 'jobs',
    patches: [
      ['release/jobs/book.ts', 'matched.shares.length > 0 && !needsNoRecord(run)', 'false'],
      ['release/jobs/book.ts', 'forMs === undefined ?', 'false ?'],
    ],
  },
  'job-finalizer': {
    breaks: 'convergence',
    patches: [
      ['agent/shares/job-writes.ts', ', FINALIZER])]', '])]'],
      ['agent/shares/job-writes.ts', 'active && !hasFinalizer(job)', 'false'],
    ],
  },
  'write-ahead-inventory': {
    breaks: 'convergence',
    patches: [['agent/applier.ts', 'isRetry ? inventory.confirm() : inventory.flush()', 'Promise.resolve()']],
  },
  'uid-precondition': {
    breaks: 'foreign',
    patches: [['agent/removal.ts', '{ uid, resourceVersion, propagationPolicy', '{ propagationPolicy']],
  },
  'create-only-if-absent': {
    breaks: 'foreign',
    patches: [['agent/apply.ts', '{ resourceVersion: ONLY_IF_ABSENT }', '{}']],
  },
  conflict: { breaks: 'foreign', patches: [['agent/verdict.ts', "needed === 'Adopt' &&", 'false &&']] },
  'cascade-policy': {
    breaks: 'deletions',
    patches: [['agent/removal.ts', 'propagationPolicy: removal.cascade', 'propagationPolicy: undefined']],
  },
  'held-deletions': {
    breaks: 'deletions',
    patches: [['release/release.ts', 'holdDeletions(passages, context)', '']],
  },
  'spent-approvals': { breaks: 'deletions', patches: [['release/approvals.ts', '!spent.has(id)', 'true']] },
  'ledger-compare-and-swap': {
    breaks: 'sequences',
    patches: [
      [
        'hub/publisher.ts',
        'ref: LEDGER_REF, from,',
        'ref: LEDGER_REF, from: (await remote.listRefs([LEDGER_REF])).get(LEDGER_REF),',
      ],
    ],
  },
  'stop-on-lost-ledger': {
    breaks: 'sequences',
    patches: [['hub/lookout.ts', 'findContradiction(state, tips)', 'undefined']],
  },
  'older-commit-refusal': {
    breaks: 'sequences',
    patches: [['agent/acceptance.ts', 'compareRevisions(stamp, accepted) >= 0', 'true']],
  },
  lease: {
    breaks: 'sequences',
    patches: [
      ['agent/agent.ts', '!(await this.#lease.acquire(signal));', '(await this.#lease.acquire(signal), false);'],
      ['agent/agent.ts', 'this.#lease.keep(cutOff.signal)', 'Promise.resolve()'],
      ['agent/agent.ts', 'this.#lease.assertHeld()', '{}'],
      ['agent/records.ts', 'this.confirmLease?.()', '0'],
    ],
  },
  'report-names-its-work': {
    breaks: 'status',
    patches: [['review/progress-groups.ts', 'entry.work === group.work.id', 'true']],
  },
  'membership-of-reports': {
    breaks: 'status',
    patches: [['release/members.ts', 'accepted.membershipId === member.membershipId &&', 'true ||']],
  },
  'leaving-the-status': { breaks: 'status', patches: [['review/fleet-status.ts', '=> !leaving', '=> true']] },
  'inventory-confirmation': {
    breaks: 'convergence',
    patches: [['agent/apply.ts', 'context.inventory.confirm()', '0']],
  },
  'lineage-of-commits': {
    breaks: 'deletions',
    patches: [['agent/lineage.ts', 'shown.ledgerCommit !== accepted.ledgerCommit', 'false']],
  },
  'hold-after-recovery': {
    breaks: 'deletions',
    patches: [['release/release.ts', 'keepHolding(passage, context)', '']],
  },
  'earlier-run-is-ours': {
    breaks: 'convergence',
    patches: [['agent/removal-plan.ts', 'isJob ? fields.manager', 'hasFinalizer(object) ? fields.manager']],
  },
  'closing-lost-shares': {
    breaks: 'jobs',
    patches: [['engine/recovery.ts', 'share && isActive(share)', 'true']],
  },
  'highest-count': {
    breaks: 'jobs',
    patches: [['agent/shares/slots.ts', 'succeeded > (ours.succeeded ?? 0)', 'false']],
  },
  'memory-of-departures': {
    breaks: 'convergence',
    patches: [['hub/hub.ts', 'followsDepartures: true', 'followsDepartures: false']],
  },
  'unknown-inventory': {
    breaks: 'convergence',
    // The Lease would stop this history sooner, but not one in which its last holder had no inventory yet.
    patches: [
      ['agent/inventory.ts', 'unknown !== undefined', 'false'],
      ['agent/records.ts', 'this.confirmLease?.()', '0'],
    ],
  },
  'sparing-later-runs': {
    breaks: 'deletions',
    patches: [['agent/removal-plan.ts', '{ spared: entry.uid }', '{}']],
  },
  'clock-set-back': {
    breaks: 'convergence',
    patches: [['engine/clock-changes.ts', 'now < last.at - CLOCK_TOLERANCE_MS', 'false']],
  },
  'lagging-job-controller': {
    breaks: 'status',
    patches: [['agent/shares/tally.ts', '!mayHaveCountedLater &&', '']],
  },
  'confirmation-of-repairs': {
    breaks: 'convergence',
    patches: [['agent/apply.ts', 'situation.live?.fleet === undefined', '!object']],
  },
  'recovery-follows-the-source': {
    breaks: 'quiet',
    patches: [
      [
        'hub/hub.ts',
        'this.#log.foreignWork(look.tips);',
        'if (!look.contradiction && look.state.ledger) this.#mayRecover = false;',
      ],
    ],
  },
  'memory-of-unheard-works': {
    breaks: 'convergence',
    patches: [['release/members.ts', '!member.hadWorks &&', '']],
  },
  'reads-outrank-watches': {
    breaks: 'status',
    patches: [['agent/cluster-view.ts', 'this.#contradicted.has(copy)', 'false']],
  },
  'lease-after-a-wipe': { breaks: 'convergence', patches: [['agent/records.ts', 'this.confirmLease?.()', '0']] },
  'end-of-discarded-jobs': {
    breaks: 'quiet',
    patches: [['agent/shares/course.ts', 'job && !isTerminating(job))', 'job)']],
  },
  'confirmation-of-retries': {
    breaks: 'convergence',
    patches: [['agent/applier.ts', 'stored = isRetry', 'stored = false']],
  },
  'last-look-at-the-commit': {
    breaks: 'deletions',
    patches: [['agent/reconciler.ts', 'this.#wanted !== listing.snapshot', 'false']],
  },
  'objects-of-later-decisions': {
    breaks: 'deletions',
    patches: [['agent/removal-plan.ts', 'listedAt !== undefined &&', 'false &&']],
  },
  sealing: {
    breaks: 'secrets',
    patches: [['hub/sealer.ts', 'encrypt(padded(canonicalJson(values)))', 'canonicalJson(values)']],
  },
  'sealing-of-plain-secrets': {
    breaks: 'secrets',
    patches: [['hub/seal-orders.ts', 'clusters.intersect(this.#unsealed)', 'clusters']],
  },
  'hold-without-a-key': {
    breaks: 'secrets',
    patches: [['engine/sealable.ts', 'alike.length > 1', 'false']],
  },
  'budget-beside-an-eviction': {
    breaks: 'deletions',
    patches: [
      [
        'release/failover/followers.ts',
        '[evictedFrom(binding.resource), withParents',
        '[...byKey.values(), withParents',
      ],
    ],
  },
  'empty-affinity-list': {
    breaks: 'failover',
    patches: [
      [
        'engine/evictor.ts',
        'affinitiesOf(placement).map(',
        '(placement.clusterAffinities?.length === 0 ? [] : affinitiesOf(placement)).map(',
      ],
    ],
  },
  'use-across-namespaces': {
    breaks: 'deletions',
    patches: [['release/in-use.ts', '[local, this.#acrossNamespaces]', '[local]']],
  },
  'commit-for-an-eviction': {
    breaks: 'convergence',
    patches: [['hub/publish.ts', 'awaited.get(cluster) ?? 0', '0']],
  },
  'runs-reported-by-agents': {
    breaks: 'jobs',
    patches: [['agent/shares/reading.ts', 'inventory.started.note(slot, listing.snapshot.stamp.fleetId)', 'void 0']],
  },
  'proof-that-pushes-land': { breaks: 'failover', patches: [['hub/push-check.ts', 'if (verdict)', 'if (false)']] },
  'default-branch': {
    breaks: 'convergence',
    patches: [['state/default-branch.ts', '!branches.every(isStateRef)', 'true']],
  },
  'keep-marks': {
    breaks: 'deletions',
    patches: [['api/keep-marks.ts', 'isFromCronJob(object) ? undefined : KEEP_MARKS', 'true ? undefined : KEEP_MARKS']],
  },
  'refusal-of-replays': {
    breaks: 'failover',
    patches: [
      ['engine/replays.ts', "novelty !== 'New'", 'false'],
      ['engine/replays.ts', 'order.serial > this.#mark)', 'true)'],
    ],
  },
  'silence-after-a-recovery': {
    breaks: 'failover',
    patches: [['release/members.ts', 'hadWorks === true && heartbeat', 'false && heartbeat']],
  },
  'stand-in-for-a-copy': {
    breaks: 'deletions',
    patches: [['engine/evictor.ts', 'gained.minus(anyway).size > 0', 'true']],
  },
  'purge-directly': { breaks: 'failover', patches: [['release/failover/purge.ts', 'going.size > 0 &&', 'false &&']] },
  'purge-never': {
    breaks: 'failover',
    patches: [['release/failover/purge.ts', 'clusters: kept,', 'clusters: going,']],
  },
};
