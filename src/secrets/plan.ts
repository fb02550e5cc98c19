import { type ResourceKey, groupKindOf } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../api/ledger/ledger.js';
import { type SecretContents, type Seal, secretContentsOf, recipientsOf } from '../api/protocol/secrets.js';
import type { WorkFile } from '../api/protocol/work.js';
import type { Source } from '../api/source/source.js';
import { digest } from '../base/json.js';
import { clustersSharingRepository } from '../decide/render/sealable.js';
import { isWithheld, withheld } from './sealed-work.js';

/** A Secret's released Work on one cluster, for which the last ledger has no seal that still holds. */
export interface SealRequest {
  readonly secret: ResourceKey;
  readonly cluster: string;
  readonly work: WorkFile;
  readonly contents: SecretContents;
  readonly recipients?: { readonly list: readonly string[]; readonly id: string };
  /** From the last ledger: the cluster's seal, and the Work that was released to it. */
  readonly old?: Seal;
  readonly was?: WorkFile;
  /** Its work branch is going to another state repository. */
  readonly isMoving: boolean;
}

/** The seals that a decided ledger keeps from the last one, and those that it lacks. */
export class SealPlan {
  readonly seals = new Map<ResourceKey, Map<string, Seal>>();
  readonly requests: SealRequest[] = [];
  /** Clusters whose work branch shows a value of some Secret. */
  readonly exposed = new Set<string>();
  readonly #recipients = new Map<string, SealRequest['recipients']>();
  /** Clusters without a key whose Works no other site reads, or only one that reads the source too. */
  readonly #unsealed: ClusterSet;
  /** A cluster that is leaving counts too: it is no longer in the source, but its agent still reads the repository. */
  readonly #sharing: ClusterSet;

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
    this.#sharing = clustersSharingRepository([...decided.members.values()]);
    this.#unsealed = ClusterSet.of(keyless).minus(this.#sharing);
    for (const [key, binding] of decided.bindings)
      if (groupKindOf(binding.resource) === 'Secret') this.#add(key, binding);
  }

  #add(secret: ResourceKey, { released }: Binding): void {
    const earlier = this.before.seals?.get(secret);
    const seals = new Map<string, Seal>();
    this.seals.set(secret, seals);
    for (const { clusters, work } of released) {
      const contents = secretContentsOf(work);
      const asIs = contents.hasTokens
        ? ClusterSet.EMPTY
        : contents.isSealable
          ? /* mutant: clusters-without-keys */ clusters.intersect(this.#unsealed)
          : clusters;
      if (contents.showsValues) for (const cluster of asIs.names) this.exposed.add(cluster);
      for (const cluster of clusters.minus(asIs).names) {
        const order = {
          secret,
          cluster,
          work,
          contents,
          recipients: this.#recipients.get(cluster),
          old: earlier?.get(cluster),
        };
        if (order.old?.work === work.id && isSealCurrent(order)) seals.set(cluster, order.old);
        else this.requests.push({ ...order, ...this.#pastOf(secret, cluster) });
      }
    }
  }

  #pastOf(secret: ResourceKey, cluster: string): Pick<SealRequest, 'was' | 'isMoving'> {
    const { before, decided } = this;
    return {
      was: before.bindings.get(secret)?.released.find(({ clusters }) => clusters.has(cluster))?.work,
      isMoving: before.members.get(cluster)?.stateRepo !== decided.members.get(cluster)?.stateRepo,
    };
  }

  put({ secret, cluster }: SealRequest, seal: Seal): void {
    this.seals.get(secret)?.set(cluster, seal);
  }

  /**
   * For an order that is not carried out. The cluster keeps the Work that it has, since its agent would delete a Secret
   * that went. A Work in the clear loses its values if it would reach a new repository, or stay where others read it.
   */
  keep(order: SealRequest): void {
    const { work, contents, cluster, recipients, isMoving } = order;
    const had = deliveredBefore(order);
    const isClear = showsValues(order);
    const mustHide = isClear && (isMoving || (!recipients && this.#sharing.has(cluster)));
    if (!had || mustHide || (had.work !== work.id && isWithheld(had))) {
      // A Work with tokens is never sent itself, but a plain one is unless something stands in for it.
      if (had || !contents.hasTokens) this.put(order, withheld(work));
      return;
    }
    if (isClear) this.exposed.add(cluster);
    if (!isAlreadyPublished(order)) this.put(order, had);
  }
}

/** Whether the old seal has these values under these keys. One for a cluster that has lost its key is kept too. */
export function isSealCurrent({
  old,
  contents,
  recipients,
}: Pick<SealRequest, 'old' | 'contents' | 'recipients'>): boolean {
  return old?.tokens === contents.digest && (!recipients || recipients.id === old.recipients);
}

/** Whether the cluster's work branch has these very values in the clear, so that the Work itself tells nothing new. */
export function isAlreadyPublished({ old, was, contents }: SealRequest): boolean {
  return !old && was !== undefined && !contents.hasTokens && secretContentsOf(was).digest === contents.digest;
}

function deliveredBefore({ old, was }: SealRequest): Seal | undefined {
  return old ?? (was && !secretContentsOf(was).hasTokens ? { work: was.id, file: was } : undefined);
}

/** Whether what the cluster has been sent so far shows a value. */
export function showsValues(order: SealRequest): boolean {
  const had = deliveredBefore(order);
  return had !== undefined && had.tokens !== order.contents.digest && secretContentsOf(had.file).showsValues;
}
