import { type ResourceKey, groupKindOf } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../api/ledger/ledger.js';
import { type Seal, type SecretContents, recipientsOf, secretContentsOf } from '../api/protocol/secrets.js';
import type { WorkFile } from '../api/protocol/work.js';
import type { Source } from '../api/source/source.js';
import { digest } from '../base/json.js';
import { clustersSharingRepository } from '../decide/render/sealable.js';
import { isWithheld, withheld } from './sealed-work.js';

/**
 * A request to seal one Secret for one cluster. Made when the last ledger has no seal for its current Work and keys.
 */
export interface SealRequest {
  readonly secret: ResourceKey;
  readonly cluster: string;
  readonly work: WorkFile;
  readonly contents: SecretContents;
  /** The cluster's age public keys, and their digest. Absent if the Cluster lists none. */
  readonly recipients?: { readonly list: readonly string[]; readonly id: string };
  /** The last ledger's seal for this cluster. */
  readonly oldSeal?: Seal;
  /** The Work that the last ledger released to this cluster. */
  readonly oldWork?: WorkFile;
  /** The cluster's work branch is moving to another state repository. */
  readonly isMoving: boolean;
}

/** Works out which seals a new decision can keep from the last ledger, and which must be made. */
export class SealPlan {
  readonly seals = new Map<ResourceKey, Map<string, Seal>>();
  readonly requests: SealRequest[] = [];
  /** Clusters whose work branch holds some Secret's value in plaintext. */
  readonly exposed = new Set<string>();
  readonly #recipients = new Map<string, SealRequest['recipients']>();
  /**
   * Clusters that get Secrets in plaintext. They have no age key to encrypt to, and plaintext reveals nothing new:
   * either no other cluster can read their work branch, or only clusters that can read the source too.
   */
  readonly #plaintextAllowed: ClusterSet;
  /**
   * Clusters that share their state repository with another cluster, whose agent could read their Secrets. A leaving
   * cluster counts as a reader: it is no longer in the source, but its agent still has access.
   */
  readonly #sharingRepository: ClusterSet;

  constructor(
    private readonly before: Ledger,
    private readonly decided: Ledger,
    source: Source,
  ) {
    for (const cluster of source.clusters) {
      const list = recipientsOf(cluster);
      if (list.length > 0) this.#recipients.set(cluster.name, { list, id: digest(list) });
    }
    const keyless = source.clusters.map(({ name }) => name).filter((name) => !this.#recipients.has(name));
    this.#sharingRepository = clustersSharingRepository([...decided.members.values()]);
    this.#plaintextAllowed = ClusterSet.of(keyless).minus(this.#sharingRepository);
    for (const [key, binding] of decided.bindings)
      if (groupKindOf(binding.resource) === 'Secret') this.#add(key, binding);
  }

  #add(secret: ResourceKey, { released }: Binding): void {
    const earlier = this.before.seals?.get(secret);
    const seals = new Map<string, Seal>();
    this.seals.set(secret, seals);
    for (const { clusters, work } of released) {
      const contents = secretContentsOf(work);
      const sentAsIs = contents.hasTokens
        ? ClusterSet.EMPTY
        : contents.isSealable
          ? /* mutant: clusters-without-keys */ clusters.intersect(this.#plaintextAllowed)
          : clusters;
      if (contents.showsValues) for (const cluster of sentAsIs.names) this.exposed.add(cluster);
      for (const cluster of clusters.minus(sentAsIs).names) {
        const request = {
          secret,
          cluster,
          work,
          contents,
          recipients: this.#recipients.get(cluster),
          oldSeal: earlier?.get(cluster),
        };
        if (request.oldSeal?.work === work.id && isSealCurrent(request)) seals.set(cluster, request.oldSeal);
        else this.requests.push({ ...request, ...this.#previousStateOf(secret, cluster) });
      }
    }
  }

  #previousStateOf(secret: ResourceKey, cluster: string): Pick<SealRequest, 'oldWork' | 'isMoving'> {
    const { before, decided } = this;
    return {
      oldWork: before.bindings.get(secret)?.released.find(({ clusters }) => clusters.has(cluster))?.work,
      isMoving: before.members.get(cluster)?.stateRepo !== decided.members.get(cluster)?.stateRepo,
    };
  }

  put({ secret, cluster }: SealRequest, seal: Seal): void {
    this.seals.get(secret)?.set(cluster, seal);
  }

  /**
   * Handles a request that is postponed or has failed. The cluster keeps the Work that it has, because its agent would
   * delete a Secret whose Work disappeared. But a plaintext Work is stripped of its values if it would otherwise reach
   * a new repository, or stay where other sites can read it.
   */
  keep(request: SealRequest): void {
    const { work, contents, cluster, recipients, isMoving } = request;
    const delivered = deliveredBefore(request);
    const isPlaintext = showsValues(request);
    const mustHide = isPlaintext && (isMoving || (!recipients && this.#sharingRepository.has(cluster)));
    if (!delivered || mustHide || (delivered.work !== work.id && isWithheld(delivered))) {
      // Give the cluster a placeholder Work with no values. A new Secret from a SOPS file needs none: its Work holds
      // only tokens in place of values, and is never published without a seal. A plaintext Work with no seal would be
      // published as it is.
      if (delivered || !contents.hasTokens) this.put(request, withheld(work));
      return;
    }
    if (isPlaintext) this.exposed.add(cluster);
    if (!isAlreadyPublished(request)) this.put(request, delivered);
  }
}

/**
 * Whether the previous seal can be reused: it holds the same values, encrypted to the cluster's current age keys. A
 * seal also stays valid if the cluster lists no keys any more.
 */
export function isSealCurrent({
  oldSeal,
  contents,
  recipients,
}: Pick<SealRequest, 'oldSeal' | 'contents' | 'recipients'>): boolean {
  return oldSeal?.tokens === contents.digest && (!recipients || recipients.id === oldSeal.recipients);
}

/** Whether the cluster's work branch already holds these exact values in plaintext, so the new Work reveals nothing. */
export function isAlreadyPublished({ oldSeal, oldWork, contents }: SealRequest): boolean {
  return (
    !oldSeal && oldWork !== undefined && !contents.hasTokens && secretContentsOf(oldWork).digest === contents.digest
  );
}

/** The file that the cluster's work branch holds for this Secret now: the old seal, or else the old plaintext Work. */
function deliveredBefore({ oldSeal, oldWork }: SealRequest): Seal | undefined {
  return oldSeal ?? (oldWork && !secretContentsOf(oldWork).hasTokens ? { work: oldWork.id, file: oldWork } : undefined);
}

/** Whether the file that the cluster's work branch holds now contains a plaintext value. */
export function showsValues(request: SealRequest): boolean {
  const delivered = deliveredBefore(request);
  return (
    delivered !== undefined &&
    delivered.tokens !== request.contents.digest &&
    secretContentsOf(delivered.file).showsValues
  );
}
