import type { SourceLocation } from '../../api/diagnostics.js';
import { describeResource, groupKindOf, refOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Member } from '../../api/ledger/ledger.js';
import { isSeparateRepo, repositoryOf, stateRepoOf } from '../../api/protocol/cluster-access.js';
import { recipientsOf } from '../../api/protocol/secrets.js';
import { hasBrokenToken, secretContentsOf, valuesIdsOf } from '../../api/protocol/work-contents.js';
import type { FleetSettings, Source } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import type { FleetView } from '../../scheduler/fleet-view.js';
import { cachedPerObject } from '../model/derived.js';
import type { RenderedGroup } from '../model/placement.js';
import { renderError } from '../model/render-errors.js';

export const HOW_TO_ADD_AGE_KEY = `Run "gitmada join NAME" for a cluster that has no agent yet. Otherwise make a key with "age-keygen -o age.key", start the agent with --age-key-file age.key, and put the public key in the Cluster's annotation ${ANNOTATIONS.ageRecipients}`;

/**
 * The clusters whose Works another cluster's agent can read, in a separate state repository. An agent has access to a
 * repository before it moves there, and after it has left. If two repositories are taken for one, the only harm is that a
 * Secret is held for lack of a key.
 */
export function clustersSharingRepository(
  clusters: readonly Pick<Member, 'name' | 'stateRepo' | 'move' | 'movedFrom'>[],
): ClusterSet {
  const readers = clusters.flatMap(({ stateRepo, move, movedFrom }) => [
    ...new Set([stateRepo, move?.to, movedFrom?.repo].filter(isSeparateRepo).map(repositoryOf)),
  ]);
  const readersOf = groupBy(readers, (repo) => repo);
  const isShared = ({ stateRepo, move }: (typeof clusters)[number]): boolean => {
    if (!isSeparateRepo(stateRepo)) return false;
    const alike = readersOf.get(repositoryOf(stateRepo)) ?? [];
    return /* mutant: shared-repository */ alike.length > 1 || move?.wasShared === true;
  };
  return ClusterSet.of(clusters.filter(isShared).map(({ name }) => name));
}

const sharingClusters = cachedPerObject((clusters: Source['clusters']) =>
  cachedPerObject((settings: FleetSettings) =>
    clustersSharingRepository(clusters.map((each) => ({ name: each.name, stateRepo: stateRepoOf(each, settings) }))),
  ),
);

/**
 * A Secret must be sealed if it is encrypted in the source, or if another cluster could read it. For such a Secret,
 * replaces the Work by an error on each cluster that has no age key. If nothing is replaced, returns `groups` itself.
 */
export function failWithoutKey(
  groups: readonly RenderedGroup[],
  location: SourceLocation,
  context: { readonly source: Source; readonly fleet: FleetView },
): readonly RenderedGroup[] {
  const first = groups.find(({ work }) => work)?.work;
  if (!first || groupKindOf(first.work.manifest) !== 'Secret') return groups;
  const split = groups.flatMap((group) => splitByKey(group, location, context));
  return split.every((group, index) => group === groups[index]) ? groups : split;
}

function splitByKey(
  group: RenderedGroup,
  location: SourceLocation,
  { source, fleet }: { readonly source: Source; readonly fleet: FleetView },
): RenderedGroup[] {
  const { work, ...rest } = group;
  // The gate ChartValues holds the whole Chart of a Secret that has its tokens.
  if (!work || !secretContentsOf(work).isSealable || valuesIdsOf(work).length > 0) return [group];
  const { hasTokens } = secretContentsOf(work);
  const keyless = group.clusters.intersect(keylessIn(fleet));
  const clusters = hasTokens ? keyless : keyless.intersect(sharingClusters(source.clusters)(source.fleet));
  if (clusters.size === 0) return [group];
  const why = hasTokens ? '' : ', and other clusters can read its state repository';
  const message = `${describeResource(refOf(work.work.manifest))} is not sent to ${clusters.toString()}: the Cluster has no key to seal it to${why}. ${HOW_TO_ADD_AGE_KEY}.`;
  return [
    { ...group, clusters: group.clusters.minus(clusters) },
    { ...rest, clusters, error: renderError(location, 'NoRecipient', message) },
  ].filter((each) => each.clusters.size > 0);
}

/** An override that edits text, such as an image's registry, sees only the token, and would make it unrecognizable. */
export function failBrokenTokens(groups: readonly RenderedGroup[], location: SourceLocation): readonly RenderedGroup[] {
  if (!groups.some(({ work }) => work && hasBrokenToken(work))) return groups;
  return groups.map((group) => {
    const { work, ...rest } = group;
    if (!work || !hasBrokenToken(work)) return group;
    const message = `${describeResource(refOf(work.work.manifest))}: an override edits part of a field that holds a generated or encrypted value. Replace the whole field, or change it through the Chart's values.`;
    return { ...rest, error: renderError(location, 'RenderFailed', message) };
  });
}

/** How many of these clusters get a sealed copy of a Work. */
export function sealedCopies(clusters: ClusterSet, fleet: FleetView): number {
  return clusters.size - clusters.intersect(keylessIn(fleet)).size;
}

function keylessIn(fleet: FleetView): ClusterSet {
  return fleet.where('keyless', (cluster) => recipientsOf(cluster).length === 0);
}

/** An estimate of the size of a Work's sealed copy: base64 in indented lines, plus an age header and padding. */
export const sealedBytes = (workBytes: number): number => Math.ceil(1.6 * workBytes) + 700;
