import { type SourceLocation, errorAt } from '../../api/diagnostics.js';
import { describeResource, groupKindOf, refOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Member } from '../../api/ledger/ledger.js';
import { stateRepoOf } from '../../api/protocol/cluster-access.js';
import { recipientsOf, secretContentsOf } from '../../api/protocol/secrets.js';
import type { Source } from '../../api/source/source.js';
import { ensure, groupBy } from '../../base/collections.js';
import type { FleetView } from '../../scheduler/fleet-view.js';
import type { PlacementContext, RenderedGroup } from '../model/placement.js';

export const HOW_TO_ADD_AGE_KEY = `Run "gitmada join NAME" for a cluster that has no agent yet. Otherwise make a key with "age-keygen -o age.key", start the agent with --age-key-file age.key, and put the public key in the Cluster's annotation ${ANNOTATIONS.ageRecipients}`;

/** The same for the https and ssh addresses of one repository. To take two repositories for one only holds a Secret. */
function repositoryOf(url: string): string {
  const [, host = '', path = url] =
    /^\w+:\/\/(?:[^/@]*@)?([^/:]*)(?::\d+)?(\/.*)$/.exec(url) ?? /^[^/@]+@([^/:]+):(.*)$/.exec(url) ?? [];
  // Some hosts have another name for ssh. Azure DevOps and Bitbucket Server also have steps that only one form shows.
  const steps = path.replace(/^\/*((v3|scm)\/)?|\/_git(?=\/)|(\.git)?\/*$/g, '');
  return `${host.replace(/^(alt)?ssh\./, '')}/${steps}`.toLowerCase();
}

/** The clusters whose work branches another cluster's agent can read, though it cannot read the source. */
export function clustersSharingRepository(clusters: readonly Pick<Member, 'name' | 'stateRepo'>[]): ClusterSet {
  const byRepository = groupBy(clusters, ({ stateRepo }) => stateRepo && repositoryOf(stateRepo));
  const shared = [...byRepository].flatMap(([repo, alike]) =>
    repo !== undefined && /* mutant: shared-repository */ alike.length > 1 ? alike : [],
  );
  return ClusterSet.of(shared.map(({ name }) => name));
}

const sharing = new WeakMap<Source['clusters'], WeakMap<Source['fleet'], ClusterSet>>();

function sharingClusters({ clusters, fleet }: Pick<Source, 'clusters' | 'fleet'>): ClusterSet {
  const ofClusters = ensure(sharing, clusters, () => new WeakMap<Source['fleet'], ClusterSet>());
  return ensure(ofClusters, fleet, () =>
    clustersSharingRepository(
      clusters.map((cluster) => ({ name: cluster.name, stateRepo: stateRepoOf(cluster, fleet) })),
    ),
  );
}

/**
 * Fails a Secret on the clusters that have no key to seal it to, if it is encrypted or another cluster could read it.
 * They keep what they have. It is the same list if there are none.
 */
export function withoutKeyless(
  pieces: readonly RenderedGroup[],
  location: SourceLocation,
  context: Pick<PlacementContext, 'source' | 'fleet'>,
): readonly RenderedGroup[] {
  const first = pieces.find(({ work }) => work)?.work;
  if (!first || groupKindOf(first.work.manifest) !== 'Secret') return pieces;
  const split = pieces.flatMap((piece) => holdKeyless(piece, location, context));
  return split.every((piece, index) => piece === pieces[index]) ? pieces : split;
}

function holdKeyless(
  piece: RenderedGroup,
  location: SourceLocation,
  { source, fleet }: Pick<PlacementContext, 'source' | 'fleet'>,
): RenderedGroup[] {
  const { work, ...rest } = piece;
  if (!work || !secretContentsOf(work).isSealable) return [piece];
  const { hasTokens } = secretContentsOf(work);
  const keyless = piece.clusters.intersect(keylessIn(fleet));
  const clusters = hasTokens ? keyless : keyless.intersect(sharingClusters(source));
  if (clusters.size === 0) return [piece];
  const why = hasTokens ? '' : ', and other clusters can read its state repository';
  const message = `${describeResource(refOf(work.work.manifest))} is not sent to ${clusters.toString()}: the Cluster has no key to seal it to${why}. ${HOW_TO_ADD_AGE_KEY}.`;
  return [
    { ...piece, clusters: piece.clusters.minus(clusters) },
    { ...rest, clusters, error: errorAt(location, 'NoRecipient', message) },
  ].filter((each) => each.clusters.size > 0);
}

/** How many of these clusters get a sealed copy of a Secret. */
export function sealedCopies(clusters: ClusterSet, fleet: FleetView): number {
  return clusters.size - clusters.intersect(keylessIn(fleet)).size;
}

function keylessIn(fleet: FleetView): ClusterSet {
  return fleet.where('keyless', (cluster) => recipientsOf(cluster).length === 0);
}

/** About the size of a sealed copy of a Work: base64 in indented lines, an age header and padding. */
export const sealedBytes = (workBytes: number): number => Math.ceil(1.6 * workBytes) + 700;
