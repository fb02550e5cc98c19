import type { Patches } from './loading/markers.js';
import type { Invariant } from './outcome.js';

export interface Mutant {
  /** The invariant that the simulation must find violated. */
  readonly breaks: Invariant;
  /** By marker comment in src/. Where a replacement needs the product's names, it takes them from the marked code. */
  readonly patches: Patches;
}

/** `a` of `a.b(c)`. */
const receiver = (call) => call.expression.expression.getText();
const withFields = (fields: string) => (object) => `{ ...${object.getText()}, ${fields} }`;

/** By the safeguard that each lacks. In regressions/, the history of the same name catches it. */
export const MUTANTS: Record<string, Mutant> = {
  'claim-before-release': { breaks: 'jobs', patches: { 'claim-has-landed': 'true' } },
  'drain-before-handover': { breaks: 'jobs', patches: { 'forced-handover': 'true' } },
  'memory-of-runs': {
    breaks: 'jobs',
    patches: { 'remember-removed-run': 'false', 'recall-reported-run': 'undefined' },
  },
  'job-finalizer': {
    breaks: 'convergence',
    patches: { 'finalizer-on-create': (list) => `${list.getText()}.slice(0, -1)`, 'finalizer-on-update': 'false' },
  },
  'write-ahead-inventory': {
    breaks: 'convergence',
    patches: { 'is-retry': 'false', 'flush-before-apply': 'Promise.resolve()' },
  },
  'uid-precondition': {
    breaks: 'foreign',
    patches: { 'delete-options': withFields('uid: undefined, resourceVersion: undefined') },
  },
  'create-only-if-absent': { breaks: 'foreign', patches: { 'only-if-absent': '{}' } },
  'deletions-of-a-commit': { breaks: 'status', patches: { 'removed-by-commit': 'undefined' } },
  'hand-additions': { breaks: 'convergence', patches: { 'hand-additions': 'undefined' } },
  'halt-on-final-failure': { breaks: 'status', patches: { 'final-failure': 'false' } },
  'fields-of-the-last-manifest': { breaks: 'convergence', patches: { 'remembered-fields': 'undefined' } },
  conflict: { breaks: 'foreign', patches: { 'needs-adoption': 'false' } },
  'ignored-fields': { breaks: 'foreign', patches: { 'keep-live-values': (call) => call.arguments[0].getText() } },
  'version-of-ignored-fields': { breaks: 'foreign', patches: { 'copies-live-values': 'false' } },
  'drift-beside-ignored-fields': { breaks: 'convergence', patches: { 'shared-value': 'undefined' } },
  'restart-for-new-data': { breaks: 'convergence', patches: { 'followed-works': '[]' } },
  'data-before-the-restart': { breaks: 'restarts', patches: { 'config-before-restart': 'false' } },
  'cascade-policy': { breaks: 'deletions', patches: { 'delete-options': withFields('propagationPolicy: undefined') } },
  'held-deletions': { breaks: 'deletions', patches: { 'hold-deletions': 'undefined' } },
  'spent-approvals': { breaks: 'deletions', patches: { 'unspent-approval': 'true' } },
  'ledger-compare-and-swap': {
    breaks: 'sequences',
    patches: {
      'ledger-update': (node) =>
        `await (async (update) => ({ ...update, from: (await remote.listRefs([update.ref])).get(update.ref) }))(${node.getText()})`,
    },
  },
  'stop-on-lost-ledger': { breaks: 'sequences', patches: { 'find-contradiction': 'undefined' } },
  'older-commit-refusal': { breaks: 'sequences', patches: { 'not-older': 'true' } },
  lease: {
    breaks: 'sequences',
    patches: {
      standby: (node) => `(${node.getText()}, true)`,
      'renew-lease': (node) => `Promise.resolve().${node.expression.name.text}()`,
      'assert-lease': 'undefined',
      'confirm-lease': 'undefined',
      'only-the-leader-saves': 'undefined',
    },
  },
  'whole-lease-duration': { breaks: 'agents', patches: { 'lease-expiry': (node) => `${node.getText()} / 3` } },
  'readiness-needs-git': { breaks: 'agents', patches: { 'startup-check': 'false' } },
  'readiness-needs-a-push': { breaks: 'agents', patches: { 'check-push-access': 'undefined' } },
  'lease-needs-a-commit': { breaks: 'agents', patches: { 'has-commit': 'true' } },
  'ready-agents-first': { breaks: 'agents', patches: { 'defer-to-ready-agents': 'false' } },
  'release-by-an-unready-leader': { breaks: 'convergence', patches: { 'keeps-lease': 'true' } },
  'status-of-a-working-agent': { breaks: 'agents', patches: { 'status-in-use': 'false' } },
  'state-directory-of-the-leader': { breaks: 'agents', patches: { 'only-the-leader-saves': 'undefined' } },
  'rewind-seen-by-a-standby': {
    breaks: 'deletions',
    patches: { 'fetched-was-accepted': (call) => `${call.arguments[0].getText()}?.sequence >= accepted?.sequence` },
  },
  'report-names-its-work': { breaks: 'status', patches: { 'same-work': 'true' } },
  'membership-of-reports': { breaks: 'status', patches: { 'same-membership': 'true', 'since-joining': 'true' } },
  'leaving-the-status': { breaks: 'status', patches: { 'not-leaving': 'true' } },
  'inventory-confirmation': { breaks: 'convergence', patches: { 'confirm-inventory': 'undefined' } },
  'lineage-of-commits': { breaks: 'deletions', patches: { 'other-history': 'false' } },
  'hold-after-recovery': { breaks: 'deletions', patches: { 'keep-holding': 'undefined' } },
  'earlier-run-is-ours': { breaks: 'convergence', patches: { 'any-write-of-a-job': 'false' } },
  'closing-lost-shares': { breaks: 'jobs', patches: { 'share-is-active': 'true' } },
  'highest-count': { breaks: 'jobs', patches: { 'higher-count': 'false' } },
  'memory-of-departures': { breaks: 'convergence', patches: { 'follows-departures': 'false' } },
  'unknown-inventory': {
    breaks: 'convergence',
    patches: {
      // The Lease would stop this history sooner, but not one in which its last holder had no inventory yet.
      'confirm-lease': 'undefined',
      'unknown-inventory': 'false',
    },
  },
  'sparing-later-runs': { breaks: 'deletions', patches: { 'later-run': '{}' } },
  'clock-set-back': { breaks: 'convergence', patches: { 'clock-is-behind': 'false' } },
  'lagging-job-controller': { breaks: 'status', patches: { 'counted-in-time': 'true' } },
  'confirmation-of-repairs': {
    breaks: 'convergence',
    patches: { 'is-unlabelled': (node) => `!${node.left.expression.getText()}` },
  },
  'recovery-follows-the-source': {
    breaks: 'quiet',
    patches: {
      'read-more-repos': (node, marked) =>
        `(() => { ${marked('end-recovery').getText()} return ${node.getText()}; })()`,
      'end-recovery': null,
    },
  },
  'memory-of-unheard-works': { breaks: 'convergence', patches: { 'never-had-works': 'true' } },
  'reads-outrank-watches': { breaks: 'status', patches: { 'contradicted-by-a-read': 'false' } },
  'lease-after-a-wipe': { breaks: 'convergence', patches: { 'confirm-lease': 'undefined' } },
  'end-of-discarded-jobs': { breaks: 'quiet', patches: { 'not-terminating': 'true' } },
  'confirmation-of-retries': { breaks: 'convergence', patches: { 'is-retry': 'false' } },
  'last-look-at-the-commit': { breaks: 'deletions', patches: { 'newer-commit': 'false' } },
  'objects-of-later-decisions': { breaks: 'deletions', patches: { 'listed-later': 'false' } },
  'slow-requests-in-the-background': { breaks: 'isolation', patches: { 'not-slow-yet': 'true' } },
  'one-write-for-an-object': { breaks: 'isolation', patches: { 'earlier-task': 'undefined' } },
  'configuration-before-workloads': { breaks: 'isolation', patches: { 'write-prerequisites': '[]' } },
  'users-before-deletions': { breaks: 'isolation', patches: { 'removal-prerequisites': '[]' } },
  'slow-requests-in-reports': { breaks: 'isolation', patches: { 'stalls-in-reports': '[]' } },
  sealing: { breaks: 'secrets', patches: { encrypt: (node) => node.arguments[0].getText() } },
  'values-through-a-move': { breaks: 'values', patches: { 'chart-exists': 'false' } },
  'values-through-a-recovery': { breaks: 'values', patches: { 'recovered-works': '[]' } },
  'values-through-an-upgrade': { breaks: 'values', patches: { 'previous-objects': '[]' } },
  'values-of-the-first-hub': { breaks: 'values', patches: { 'values-are-outdated': 'false' } },
  'sealing-of-plain-secrets': { breaks: 'secrets', patches: { 'clusters-without-keys': receiver } },
  'hold-without-a-key': { breaks: 'secrets', patches: { 'shared-repository': 'false' } },
  'budget-beside-an-eviction': {
    breaks: 'deletions',
    patches: {
      'own-eviction': (node) =>
        `[...${receiver(node)}.values()].reduce((all, each) => each.constructor.union([all ?? each, each]), undefined)`,
    },
  },
  'empty-affinity-list': {
    breaks: 'failover',
    patches: {
      'policy-affinities': (node) =>
        `(${node.expression.expression.arguments[0].getText()}.clusterAffinities?.length === 0 ? [] : ${node.getText()})`,
    },
  },
  'use-across-namespaces': { breaks: 'deletions', patches: { 'across-namespaces': 'new Map()' } },
  'commit-for-an-eviction': { breaks: 'convergence', patches: { 'awaited-sequence': '0' } },
  'runs-reported-by-agents': { breaks: 'jobs', patches: { 'note-started-share': 'undefined' } },
  'proof-that-pushes-land': { breaks: 'failover', patches: { 'push-verdict': 'false' } },
  'default-branch': { breaks: 'convergence', patches: { 'has-other-branch': 'true' } },
  'keep-marks': { breaks: 'deletions', patches: { 'ignore-keep-marks': 'true' } },
  'refusal-of-replays': { breaks: 'failover', patches: { 'is-replay': 'false', 'higher-serial': 'true' } },
  'silence-after-a-recovery': { breaks: 'failover', patches: { 'had-works': 'false' } },
  'consent-to-recreating': { breaks: 'deletions', patches: { 'objection-to-recreating': 'undefined' } },
  'dry-run-before-recreating': { breaks: 'deletions', patches: { 'dry-run-create': 'undefined' } },
  'approval-of-recreating': { breaks: 'deletions', patches: { 'recreate-approved': 'true' } },
  'approval-of-one-change': { breaks: 'deletions', patches: { 'grant-for-one-work': 'true' } },
  'approval-of-one-object': { breaks: 'deletions', patches: { 'grant-for-one-object': 'true' } },
  'recreating-once': { breaks: 'deletions', patches: { 'recreate-loop': 'false' } },
  'uid-precondition-in-recreating': {
    breaks: 'foreign',
    patches: { 'recreate-options': withFields('uid: undefined, resourceVersion: undefined') },
  },
  'stand-in-for-a-copy': { breaks: 'deletions', patches: { 'gains-a-cluster': 'true' } },
  'push-budget': {
    breaks: 'pushes',
    patches: { 'is-flapping': 'false', 'waits-for-token': 'false', 'budget-is-spent': 'false' },
  },
  'recovery-from-a-crash-loop': { breaks: 'pushes', patches: { 'holds-recovery': 'true' } },
  'causes-after-a-restart': { breaks: 'pushes', patches: { 'shown-causes': '[]' } },
  'records-in-the-fallback': { breaks: 'sequences', patches: { 'read-the-fallback': 'false' } },
  'all-writes-to-the-fallback': { breaks: 'sequences', patches: { 'stay-on-the-fallback': 'false' } },
  'restored-fallback': { breaks: 'convergence', patches: { 'unexpected-fallback': 'undefined' } },
  'counts-of-a-stalled-job': { breaks: 'status', patches: { 'counts-of-this-run': 'false' } },
  'restored-lock': { breaks: 'convergence', patches: { 'stray-lock': 'false' } },
  'fallback-until-moved-back': { breaks: 'sequences', patches: { 'all-moved-back': 'false' } },
  'fallback-lock': { breaks: 'agents', patches: { 'lock-is-held': 'undefined' } },
  'lease-after-the-lock': { breaks: 'agents', patches: { 'lease-after-lock': 'undefined' } },
  'lock-after-the-lease': { breaks: 'agents', patches: { 'lock-after-lease': 'undefined' } },
  'claim-on-the-outbox': { breaks: 'notifications', patches: { 'respect-claim': 'true' } },
  'takeover-of-the-outbox': { breaks: 'notifications', patches: { 'respect-claim': 'false' } },
  'evidence-of-recovery': { breaks: 'notifications', patches: { recovered: "state !== 'Unhealthy'" } },
  'loads-in-the-background': { breaks: 'failover', patches: { 'waits-for-load': 'true' } },
  'lineage-of-loads': { breaks: 'sequences', patches: { 'load-lineage': "''" } },
  'health-of-a-dependency': { breaks: 'ordering', patches: { 'dependency-health': 'true' } },
  'health-of-the-new-revision': {
    breaks: 'ordering',
    patches: { 'current-health': 'true' },
  },
  'sync-waves': { breaks: 'ordering', patches: { 'earlier-waves': 'undefined' } },
  'hook-before-the-change': { breaks: 'ordering', patches: { 'presync-jobs': '[]' } },
  'syncs-after-a-recovery': { breaks: 'jobs', patches: { 'recovered-sync': 'undefined' } },
  'held-dependency': { breaks: 'ordering', patches: { 'held-dependency': 'false' } },
  'dependency-elsewhere': { breaks: 'ordering', patches: { 'await-elsewhere': 'false' } },
  'reported-revision-of-a-dependency': { breaks: 'ordering', patches: { 'reported-revision': 'true' } },
  'dependents-deleted-first': { breaks: 'ordering', patches: { 'dependents-first': 'undefined' } },
  'repair-during-a-wait': { breaks: 'convergence', patches: { 'earlier-revision': 'true' } },
  'repair-without-waiting': {
    breaks: 'convergence',
    patches: { 'drift-never-waits': 'true', 'earlier-revision': 'true' },
  },
  'purge-directly': { breaks: 'failover', patches: { 'purge-first': 'false' } },
  'purge-never': { breaks: 'failover', patches: { 'keep-evicted-copy': 'undefined' } },
  'durable-claims': { breaks: 'durability', patches: { 'durable-claim': 'false' } },
  'durable-outcomes': { breaks: 'durability', patches: { 'durable-counts': '[share.id, share.uid]' } },
  'durable-runs': { breaks: 'durability', patches: { 'durable-runs': '[]' } },
  'hidden-claims': {
    breaks: 'durability',
    patches: { 'pending-invisible': (call) => call.getText().replace('acknowledgedOf', 'latestOf') },
  },
  'claim-seen-in-a-poll': { breaks: 'jobs', patches: { 'seen-is-pushed': 'true' } },
  'work-after-landing': {
    breaks: 'durability',
    patches: {
      'serve-after-landing': (send) => `this.options.repository.land(state, this.reader.store), ${send.getText()}`,
    },
  },
  'ledger-before-the-work': {
    breaks: 'sequences',
    patches: {
      'ledger-first': (send) =>
        `this.#send(rest, { state: this.#writeState(rest, ledger.to) }).then(() => ${send.getText()})`,
    },
  },
  'reports-with-the-decision': { breaks: 'durability', patches: { 'reports-with-decision': 'new Map()' } },
  'dropped-reports': { breaks: 'durability', patches: { 'dropped-reports': 'false' } },
  'reports-before-the-ledger': { breaks: 'durability', patches: { 'reports-first': 'false' } },
  'refused-reports-held-back': { breaks: 'durability', patches: { 'held-reports': 'true' } },
  'host-wins': { breaks: 'sequences', patches: { 'host-wins': 'false' } },
  'newer-state': { breaks: 'sequences', patches: { 'newer-state': 'true' } },
  'lost-report-sent-again': { breaks: 'failover', patches: { 'send-again': 'false' } },
  'confirmed-reports': { breaks: 'durability', patches: { 'lost-report': 'false' } },
  'true-confirmation': { breaks: 'durability', patches: { 'current-report': 'true' } },
  'removal-of-a-key': {
    breaks: 'secrets',
    patches: {
      'served-keys': (keys) =>
        `new Map([...from[0].keys()].map((name) => [name, this.repository.keysOf(name) ?? ${keys.getText()}.get(name)]))`,
    },
  },
  'budget-of-the-hub': { breaks: 'pushes', patches: { 'push-budget': '0' } },
  'budget-across-restarts': { breaks: 'pushes', patches: { 'budget-of-predecessor': 'undefined' } },
  'budget-after-a-lone-ledger': { breaks: 'pushes', patches: { 'ledger-ahead': 'false' } },
  'one-sign-of-life-a-minute': { breaks: 'pushes', patches: { 'sign-of-life': '0' } },
  'proof-of-the-gateway': { breaks: 'failover', patches: { 'gateway-proof': 'true' } },
  'probe-stopped': { breaks: 'failover', patches: { 'probe-stopped': 'false' } },
  'other-active-hub': { breaks: 'failover', patches: { 'other-hub': 'false', 'other-hub-count': 'undefined' } },
  'failover-while-the-fleet-leaves': { breaks: 'failover', patches: { 'url-of-the-ledger': 'undefined' } },
  'time-of-a-delayed-push': { breaks: 'pushes', patches: { 'commit-after-wait': 'undefined' } },
  'closing-the-old-repository': { breaks: 'jobs', patches: { 'move-closes-old': 'undefined' } },
  'report-moves-along': { breaks: 'jobs', patches: { 'move-copies-status': 'false' } },
  'record-of-the-repository': { breaks: 'convergence', patches: { 'move-follows-record': 'false' } },
};
