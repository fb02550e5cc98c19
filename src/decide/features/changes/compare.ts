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

type Decided = Omit<Binding, 'resource'>;

const NOTHING: Decided = { target: [], released: [], waits: [] };
const REMOVED: Decided = { ...NOTHING, removed: true };

export const cannotSchedule = ({ schedule, removed }: Decided): boolean =>
  schedule !== undefined && schedule.reason !== 'Success' && !removed;

/** The waits that keep a resource from getting the Work which its template asks for. */
export const blockingWaits = ({ waits }: Decided): Wait[] =>
  waits.filter((wait) => wait.gate === renderWaits.name || (policyWaits.matches(wait) && !isLazy(wait)));

const isLazy = (wait: Wait): boolean => policyWaits.matches(wait, 'LazyActivation');

/** `isEdited` says that the template or its overrides changed, for a binding that does not show it. */
export function compareBindings(
  before: Binding | undefined,
  after: Binding | undefined,
  isEdited: boolean,
): Difference {
  const [old, next] = [before ?? NOTHING, after ?? REMOVED];
  const isRun = isJob(((before ?? after) as Binding).resource);
  const hasNewTemplate = isEdited || old.template !== next.template || (next.run ?? old.run) !== old.run;
  // While scheduling fails, the clusters keep what they have. Whatever they get later is this commit's change.
  const isUnscheduled = cannotSchedule(next) && (hasNewTemplate || !isSameRequest(old, next));
  const direct = ClusterSet.union([
    isRun ? differingJobs(old, next, hasNewTemplate) : differingTargets(old, next, hasNewTemplate),
    isUnscheduled ? clustersOf(next.target) : ClusterSet.EMPTY,
    leaving(old, next),
  ]);
  const indirect = ClusterSet.union([
    differing(waitsForCommit(old), waitsForCommit(next), ({ gate, reason }) => `${gate} ${reason}`),
    differing(suspended(old), suspended(next), () => ''),
  ]).minus(direct);
  return {
    direct: direct.size > 0 || hasNewTemplate || isUnscheduled ? direct : undefined,
    indirect: indirect.size > 0 ? indirect : undefined,
  };
}

function differingTargets(old: Decided, next: Decided, hasNewTemplate: boolean): ClusterSet {
  const targets = differing(old.target, next.target, ({ replicas, work }) => `${replicas} ${work}`);
  if (!hasNewTemplate) return targets;
  // A cluster that is frozen, or for which rendering fails, shows no new target.
  const waiting = clustersOf(next.waits).intersect(clustersOf(next.target));
  return ClusterSet.union([targets, waiting, clustersOf(blockingWaits(next))]);
}

/** The clusters that are newly evicted, or that still have a resource which has just left the source. */
function leaving(old: Decided, next: Decided): ClusterSet {
  return next.removed && !old.removed ? clustersOf(old.released) : evicted(next).minus(evicted(old));
}

const isSameRequest = (old: Decided, next: Decided): boolean => cannotSchedule(old) && sameJson(old.claim, next.claim);

export const evicted = ({ evictions = [] }: Pick<Binding, 'evictions'>): ClusterSet => clustersOf(evictions);

const suspended = ({ released }: Decided): Group[] => released.filter((group) => group.suspended);

/**
 * The waits that only a commit begins or ends. Any other wait ends by itself, and may do so in the same decision as an
 * unrelated commit arrives.
 */
function waitsForCommit(binding: Decided): Wait[] {
  const gates = [deletionApprovalGate, recreateApprovalGate, suspensionGate];
  const held = binding.waits.filter((wait) => wait.reason === 'Halted' || gates.some((gate) => gate.matches(wait)));
  return [...held, ...blockingWaits(binding)];
}

/** A Job's Work is rewritten at each step of its run, so compare the manifests. */
function differingJobs(old: Decided, next: Decided, hasNewTemplate: boolean): ClusterSet {
  if (hasNewTemplate) return clustersOf([...old.target, ...next.target, ...next.waits]);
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
