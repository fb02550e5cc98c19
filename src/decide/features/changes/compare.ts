// Finds the clusters on which a decision from a new commit wants something else than the decision before it.
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Binding, Group, Wait } from '../../../api/ledger/ledger.js';
import { groupBy } from '../../../base/collections.js';
import { digestCached, sameJson } from '../../../base/json.js';
import { deletionApprovalGate } from '../../gates/deletion-approval.js';
import { recreateApprovalGate } from '../../gates/recreate-approval.js';
import { suspensionGate } from '../../gates/suspension.js';
import { renderWaits } from '../../model/render-errors.js';
import { policyWaits } from '../../place/claims.js';
import { isJob } from '../jobs/identity.js';

/** How a resource differs between two decisions. A field is undefined if there is no such difference. */
export interface Difference {
  /** Where another version is wanted, or none. Empty if the template changed and no cluster is affected yet. */
  readonly direct?: ClusterSet;
  /** Where the same version is wanted, but was approved, suspended or resumed. */
  readonly indirect?: ClusterSet;
}

const NOTHING: Omit<Binding, 'resource'> = { target: [], released: [], waits: [] };

export const cannotSchedule = ({ schedule, removed }: Omit<Binding, 'resource'>): boolean =>
  schedule !== undefined && schedule.reason !== 'Success' && !removed;

/** The waits that keep a resource from getting the Work which its template asks for. */
export const blockingWaits = ({ waits }: Omit<Binding, 'resource'>): Wait[] =>
  waits.filter((wait) => wait.gate === renderWaits.name || (policyWaits.matches(wait) && !isLazy(wait)));

const isLazy = (wait: Wait): boolean => policyWaits.matches(wait, 'LazyActivation');

/** `isEdited` says that the template or its overrides changed, for a binding that does not show it. */
export function compareBindings(
  before: Binding | undefined,
  after: Binding | undefined,
  isEdited: boolean,
): Difference {
  const [old, next] = [before ?? NOTHING, after ?? NOTHING];
  const isRun = isJob(((before ?? after) as Binding).resource);
  const hasNewTemplate = isEdited || old.template !== next.template || (next.run ?? old.run) !== old.run;
  const targeted = clustersOf(next.target);
  const waiting = clustersOf(next.waits);
  const parts = isRun
    ? [hasNewTemplate ? clustersOf([...old.target, ...next.target, ...next.waits]) : differingJobs(old, next)]
    : [differing(old.target, next.target, ({ replicas, work }) => `${replicas} ${work}`)];
  // A cluster that is frozen, or for which rendering fails, shows no new target.
  if (hasNewTemplate) parts.push(waiting.intersect(targeted), clustersOf(blockingWaits(next)));
  if (!old.removed && (next.removed ?? !after)) parts.push(clustersOf(old.released));
  parts.push(evicted(next).minus(evicted(old)));
  // While scheduling fails, the clusters keep what they have. Whatever they get later is this commit's change.
  const isUnscheduled = cannotSchedule(next) && (hasNewTemplate || !isSameRequest(old, next));
  if (isUnscheduled) parts.push(targeted);
  const direct = ClusterSet.union(parts);
  const indirect = ClusterSet.union([
    differing(waitsForCommit(old), waitsForCommit(next), ({ gate, reason }) => `${gate} ${reason}`),
    differing(suspended(old), suspended(next), () => ''),
  ]).minus(direct);
  return {
    direct: direct.size > 0 || hasNewTemplate || isUnscheduled ? direct : undefined,
    indirect: indirect.size > 0 ? indirect : undefined,
  };
}

const isSameRequest = (old: typeof NOTHING, next: typeof NOTHING): boolean =>
  cannotSchedule(old) && sameJson(old.claim, next.claim);

export const evicted = ({ evictions = [] }: Pick<Binding, 'evictions'>): ClusterSet => clustersOf(evictions);

const suspended = ({ released }: typeof NOTHING): Group[] => released.filter((group) => group.suspended);

/**
 * The waits that only a commit begins or ends. Any other wait ends by itself, and may do so in the same decision as an
 * unrelated commit arrives.
 */
function waitsForCommit(binding: typeof NOTHING): Wait[] {
  const gates = [deletionApprovalGate, recreateApprovalGate, suspensionGate];
  const held = binding.waits.filter((wait) => wait.reason === 'Halted' || gates.some((gate) => gate.matches(wait)));
  return [...held, ...blockingWaits(binding)];
}

/** A Job's Work is rewritten at each step of its run, so compare the manifests. */
function differingJobs(old: typeof NOTHING, next: typeof NOTHING): ClusterSet {
  if (sameJson(old.target, next.target)) return ClusterSet.EMPTY;
  const started = differing(old.released, next.released, ({ work }) => digestCached(work.work.manifest));
  return ClusterSet.union([started, differing(old.target, next.target, () => '')]);
}

/** The clusters that have some content in only one of the two lists. */
function differing<Each extends { readonly clusters: ClusterSet }>(
  before: readonly Each[],
  after: readonly Each[],
  contentOf: (group: Each) => string,
): ClusterSet {
  const [old, next] = [groupBy(before, contentOf), groupBy(after, contentOf)];
  return ClusterSet.union(
    [...new Set([...old.keys(), ...next.keys()])].flatMap((content) => {
      const [from, to] = [clustersOf(old.get(content) ?? []), clustersOf(next.get(content) ?? [])];
      return [from.minus(to), to.minus(from)];
    }),
  );
}
