import { groupKindOf } from '../../api/kubernetes/identity.js';
import {
  describeImmutable,
  isRoleBinding,
  objectionToRecreating,
  reasonToApproveRecreating,
} from '../../api/kubernetes/recreation.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { hasFeature } from '../../api/protocol/agent-features.js';
import type { Report } from '../../api/protocol/report.js';
import type { Work } from '../../api/protocol/work.js';
import { groupBy } from '../../base/collections.js';
import { stringAt } from '../../base/json.js';
import { recreateApprovalGate } from '../../decide/gates/recreate-approval.js';
import type { ResourcePlacement } from '../../decide/model/placement.js';
import { type ImmutableChange, immutableChange } from '../../decide/model/recreation.js';
import { changesBetween } from '../../decide/model/work-changes.js';
import { dropsHeadless } from '../../kinds/immutable.js';
import { builtInScope } from '../../kinds/scope.js';
import type { BindingPair } from './comparison.js';
import type { ResourceRisk } from './resource-risk.js';

type Finding = Omit<ResourceRisk, 'clusters'>;

/** Changes to immutable fields, now or once a wait ends: those that will fail, and those that recreate the object. */
export function immutableRisks(
  pair: BindingPair,
  placement: ResourcePlacement | undefined,
  reports: ReadonlyMap<string, Report>,
): ResourceRisk[] {
  const { key, before, after } = pair;
  // A change that waits for an approval is listed as a held deletion.
  const unapproved = clustersOf(after.waits.filter((wait) => recreateApprovalGate.matches(wait, 'Recreate')));
  const wanted = (placement?.rendered ?? []).flatMap(({ work, ...group }) => (work ? [{ ...group, work }] : []));
  const wantedBefore = groupBy(before.target, ({ work }) => work);
  const found = changesBetween(before.released, wanted).flatMap(({ clusters, from, to }) => {
    if (!from || !to || after.run) return [];
    const affected = clusters.minus(unapproved).minus(clustersOf(wantedBefore.get(to.work.id) ?? []));
    return affected.names.flatMap((cluster) => {
      const report = reports.get(cluster);
      const change = immutableChange(from.work, to.work, report?.works.get(key));
      const finding = change && findingOf(change, from.work.work, to.work.work, report);
      return finding ? [{ cluster, ...finding }] : [];
    });
  });
  return [...groupBy([...found, ...newlyApproved(pair, found)], ({ message }) => message)].map(([message, same]) => ({
    clusters: ClusterSet.of(same.map(({ cluster }) => cluster)),
    reason: same[0]?.reason ?? '',
    message,
  }));
}

/** The clusters on which the change approves a recreation that is not listed yet, such as one that has been waiting. */
function newlyApproved(
  { before, after }: BindingPair,
  listed: readonly { cluster: string }[],
): (Finding & { cluster: string })[] {
  const known = new Set([...(before.recreateGrants ?? []), ...listed].map(({ cluster }) => cluster));
  const message = 'Is deleted and created again if an immutable field differs, as approved';
  return (after.recreateGrants ?? [])
    .filter(({ cluster }) => !known.has(cluster))
    .map(({ cluster }) => ({ cluster, reason: 'Recreated', message }));
}

function findingOf(
  { fields, mayBeRevert }: ImmutableChange,
  from: Work,
  to: Work,
  report: Report | undefined,
): Finding | undefined {
  const cause = fields.length > 0 ? describeImmutable(fields) : 'an immutable field differs';
  const rights = isRoleBinding(to.manifest) ? ', and the old role stays granted' : '';
  const isOldAgent = report !== undefined && !hasFeature(report, 'Recreate');
  const objection =
    objectionToRecreating(to, from.manifest, isRoleBinding(to.manifest) ? ['roleRef'] : fields) ??
    (isOldAgent ? "Upgrade the cluster's agent, which is too old to recreate objects" : undefined);
  const approval = reasonToApproveRecreating(from.manifest, to.manifest);
  if (mayBeRevert) {
    const message = `Is deleted and created again, unless this change restores its immutable fields${effectOf(to)}`;
    return (objection ?? approval) ? undefined : { reason: 'Recreated', message };
  }
  const isAccepted = (stringAt(to.manifest, 'spec', 'type') ?? 'ClusterIP') === 'ClusterIP';
  const outcome =
    isAccepted && dropsHeadless(from.manifest, to.manifest) ? 'The Service stays headless' : 'The update will fail';
  if (objection) return { reason: 'ImmutableField', message: `${outcome}${rights}, because ${cause}. ${objection}` };
  const effect = approval ? `. That is approved, although ${approval}` : effectOf(to);
  return { reason: 'Recreated', message: `Is deleted and created again, because ${cause}${effect}` };
}

function effectOf({ manifest }: Work): string {
  const kind = groupKindOf(manifest);
  if (kind === 'StatefulSet.apps') return '. Its pods and claims are kept';
  if (kind === 'Secret' || kind === 'ConfigMap' || !builtInScope(manifest))
    return '. If it holds data that was set in the cluster, that waits for an approval';
  if (kind === 'Service') return '. The addresses and ports that the cluster gave it may change';
  if (!['Deployment.apps', 'DaemonSet.apps', 'ReplicaSet.apps'].includes(kind)) return '';
  return manifest.metadata.annotations?.[ANNOTATIONS.cascade] === 'Orphan'
    ? '. The new one adopts the running pods'
    : `. All its pods stop at once, unless you set ${ANNOTATIONS.cascade}: Orphan`;
}
