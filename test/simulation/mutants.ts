import type { Promised } from './outcome.js';

/** A file under src/, text that its compiled form holds once, and what to put there. */
export type Patch = readonly [file: string, from: string, to: string];

export interface Mutant {
  readonly patches: readonly Patch[];
  /** The promise that the simulation must find broken. */
  readonly breaks: Promised;
  /** That of a generated history that catches it. CI starts there. Without one, regressions/ has a history. */
  readonly seed?: number;
}

/** By the safeguard that each lacks. */
export const MUTANTS: Record<string, Mutant> = {
  'claim-before-release': {
    breaks: 'jobs',
    seed: 15,
    patches: [['agent/shares/course.ts', "hasLanded ? 'Release' : 'AwaitPush'", "'Release'"]],
  },
  'drain-before-handover': {
    breaks: 'jobs',
    seed: 30,
    patches: [['release/jobs/handover.ts', "(handover === 'Force')", '(true)']],
  },
  'memory-of-runs': { breaks: 'jobs', seed: 10, patches: [['release/jobs/book.ts', 'this.now >= forgetAt', 'true']] },
  'job-finalizer': {
    breaks: 'convergence',
    seed: 39,
    patches: [
      ['agent/shares/job-writes.ts', ', FINALIZER])]', '])]'],
      ['agent/shares/job-writes.ts', 'active && !hasFinalizer(job)', 'false'],
    ],
  },
  'write-ahead-inventory': {
    breaks: 'convergence',
    seed: 5993,
    patches: [['agent/applier.ts', 'isRetry ? inventory.confirm() : inventory.flush()', 'Promise.resolve()']],
  },
  'uid-precondition': {
    breaks: 'foreign',
    seed: 3690,
    patches: [['agent/removal.ts', '{ uid, resourceVersion, propagationPolicy', '{ propagationPolicy']],
  },
  'create-only-if-absent': {
    breaks: 'foreign',
    seed: 278,
    patches: [['agent/apply.ts', '{ resourceVersion: ONLY_IF_ABSENT }', '{}']],
  },
  conflict: { breaks: 'foreign', seed: 62, patches: [['agent/verdict.ts', "needed === 'Adopt' &&", 'false &&']] },
  'cascade-policy': {
    breaks: 'deletions',
    seed: 5,
    patches: [['agent/removal.ts', 'propagationPolicy: removal.cascade', 'propagationPolicy: undefined']],
  },
  'held-deletions': {
    breaks: 'deletions',
    seed: 4,
    patches: [['release/release.ts', 'holdDeletions(passages, context)', '']],
  },
  'spent-approvals': { breaks: 'deletions', seed: 577, patches: [['release/approvals.ts', '!spent.has(id)', 'true']] },
  'ledger-compare-and-swap': {
    breaks: 'sequences',
    seed: 15,
    patches: [
      [
        'hub/hub.ts',
        'ref: LEDGER_REF, from,',
        'ref: LEDGER_REF, from: (await remote.listRefs([LEDGER_REF])).get(LEDGER_REF),',
      ],
    ],
  },
  'stop-on-lost-ledger': {
    breaks: 'sequences',
    seed: 29,
    patches: [['hub/lookout.ts', 'findContradiction(state, tips)', 'undefined']],
  },
  'older-commit-refusal': {
    breaks: 'sequences',
    seed: 39,
    patches: [['agent/acceptance.ts', 'compareRevisions(stamp, accepted) >= 0', 'true']],
  },
  lease: {
    breaks: 'sequences',
    seed: 5928,
    patches: [
      ['agent/agent.ts', '!(await this.#lease.acquire(signal));', '(await this.#lease.acquire(signal), false);'],
      ['agent/agent.ts', 'this.#lease.keep(cutOff.signal)', 'Promise.resolve()'],
      ['agent/agent.ts', 'this.#lease.assertHeld()', '{}'],
      ['agent/records.ts', 'this.confirmLease?.()', '0'],
    ],
  },
  'report-names-its-work': {
    breaks: 'status',
    seed: 1,
    patches: [['review/progress-groups.ts', 'entry.work === group.work.id', 'true']],
  },
  'membership-of-reports': {
    breaks: 'status',
    patches: [['release/members.ts', 'accepted.membershipId === member.membershipId &&', 'true ||']],
  },
  'leaving-the-status': { breaks: 'status', seed: 8, patches: [['review/fleet-status.ts', '=> !leaving', '=> true']] },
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
    patches: [['engine/future-starts.ts', 'time > now + TOLERANCE_MS', 'false']],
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
        'if (!look.contradiction && state.ledger) this.#mayRecover = false;',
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
    seed: 2,
    patches: [['hub/sealing.ts', 'await encrypt(canonicalJson(values), recipients.list)', 'canonicalJson(values)']],
  },
};
