import type { ResourceKey } from '../api/kubernetes/identity.js';
import type { ChartValues } from '../api/ledger/chart-values.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import { type Binding, type Ledger, type ReleasedGroup, objectKeyOf } from '../api/ledger/ledger.js';
import { GATEWAY_REPO } from '../api/protocol/cluster-access.js';
import { type Seal, recipientsOf } from '../api/protocol/secrets.js';
import { type SecretContents, mayBeSealed, secretContentsOf, valuesIdsOf } from '../api/protocol/work-contents.js';
import type { WorkFile } from '../api/protocol/work.js';
import type { Source } from '../api/source/source.js';
import { ensure } from '../base/collections.js';
import { digest } from '../base/json.js';
import { clustersSharingRepository } from '../decide/render/sealable.js';
import { valuesWith } from './chart-values/stored.js';
import { isWithheld, withheld } from './sealed-work.js';

/**
 * A request to seal one Work for one cluster. Made when the last ledger has no seal for that Work and today's keys.
 */
export interface SealRequest {
  /** The key of the binding. */
  readonly resource: ResourceKey;
  /** The key of the Work's manifest, which differs for a Job's later shares. */
  readonly object: ResourceKey;
  readonly cluster: string;
  readonly work: WorkFile;
  readonly contents: SecretContents;
  /** The cluster's age public keys, and their digest. Absent if the Cluster lists none. */
  readonly recipients?: { readonly list: readonly string[]; readonly id: string };
  /** The cluster's values for the chart's tokens in the Work. */
  readonly chartValues?: ChartValues;
  /** The last ledger's seal for this cluster. */
  readonly oldSeal?: Seal;
  /** The Work that the last ledger released to this cluster. */
  readonly oldWork?: WorkFile;
  /** The cluster's work branch is moving to another repository. The gateway does not count: it adds no reader. */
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
    for (const [key, binding] of decided.bindings) {
      for (const group of binding.released)
        if (mayBeSealed(binding.resource, group.work)) this.#add(key, binding, group);
    }
  }

  #add(resource: ResourceKey, binding: Binding, { clusters, work, name }: ReleasedGroup): void {
    const object = objectKeyOf(binding, { name });
    const earlier = this.before.seals?.get(object);
    const seals = ensure(this.seals, object, () => new Map<string, Seal>());
    const contents = secretContentsOf(work);
    const [valuesId] = valuesIdsOf(work);
    const sentAsIs = contents.hasTokens
      ? ClusterSet.EMPTY
      : contents.isSealable
        ? /* mutant: clusters-without-keys */ clusters.intersect(this.#plaintextAllowed)
        : clusters;
    if (contents.showsValues) for (const cluster of sentAsIs.names) this.exposed.add(cluster);
    for (const cluster of clusters.minus(sentAsIs).names) {
      const request = {
        resource,
        object,
        cluster,
        work,
        contents,
        recipients: this.#recipients.get(cluster),
        chartValues: valuesId === undefined ? undefined : valuesWith(this.decided.chartValues, valuesId, cluster),
        oldSeal: earlier?.get(cluster),
      };
      if (request.oldSeal?.work === work.id && isSealCurrent(request)) seals.set(cluster, request.oldSeal);
      else this.requests.push({ ...request, ...this.#previousStateOf(resource, name, cluster) });
    }
  }

  #previousStateOf(
    resource: ResourceKey,
    name: string | undefined,
    cluster: string,
  ): Pick<SealRequest, 'oldWork' | 'isMoving'> {
    const { before, decided } = this;
    const released = before.bindings.get(resource)?.released;
    const { stateRepo } = decided.members.get(cluster) ?? {};
    return {
      oldWork: released?.find((group) => group.name === name && group.clusters.has(cluster))?.work,
      isMoving: stateRepo !== GATEWAY_REPO && stateRepo !== before.members.get(cluster)?.stateRepo,
    };
  }

  put({ object, cluster }: SealRequest, seal: Seal): void {
    this.seals.get(object)?.set(cluster, seal);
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
      // Give the cluster a placeholder Work with no values. A new Work with tokens needs none, since it
      // is never published without a seal. A plaintext Work with no seal would be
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
export function isSealCurrent(
  request: Pick<SealRequest, 'oldSeal' | 'contents' | 'recipients' | 'chartValues'>,
): boolean {
  const { oldSeal, contents, recipients, chartValues } = request;
  if (oldSeal?.tokens !== contents.digest) return false;
  if (!recipients) return true;
  return recipients.id === oldSeal.recipients && (!chartValues || valuesStampOf(request) === oldSeal.valuesStamp);
}

/** Changes when the same tokens may stand for other values, as after an adoption, or the hub has a new key. */
export function valuesStampOf({ chartValues }: Pick<SealRequest, 'chartValues'>): string | undefined {
  return chartValues && `${chartValues.lineage.id} ${chartValues.recipient.slice(-12)}`;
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
