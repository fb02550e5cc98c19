import { syncPhasesOf } from '../../api/kubernetes/foreign-hooks.js';
import type { Manifest, ResourceKey } from '../../api/kubernetes/identity.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import type { Binding, Ledger } from '../../api/ledger/ledger.js';
import { isTemporaryHook } from '../../api/source/chart.js';
import { describePolicy } from '../../api/source/policy.js';
import type { Source } from '../../api/source/source.js';
import { cachedPerObject } from '../../decide/model/derived.js';
import { primaryManifest } from '../../decide/model/manifests.js';
import { nearMiss } from '../near-miss.js';

/** A search for a near miss tries every selector of the source, so only this many resources get one. */
const NEAR_MISS_SEARCHES = 100;

export interface UnplacedResource {
  readonly key: ResourceKey;
  /** Says what to change. Resources with the same near miss, or with none, have equal messages. */
  readonly message: string;
}

const messagesOf = cachedPerObject<Source, Map<ResourceKey, string>>(() => new Map());

/** The resources of the source that go to no cluster, because no policy selects them and nothing depends on them. */
export function unplacedResources(source: Source, { bindings }: Pick<Ledger, 'bindings'>): UnplacedResource[] {
  const messages = messagesOf(source);
  return [...source.templates].flatMap(([key, template]) => {
    const manifest = primaryManifest(template);
    if (isDormantHook(manifest, bindings.get(key)) || isPlaced(bindings.get(key)) || isUnplacedOnPurpose(manifest))
      return [];
    const policies = messages.size < NEAR_MISS_SEARCHES ? source.policies : [];
    const message = messages.get(key) ?? describeUnplaced(manifest, policies);
    messages.set(key, message);
    return { key, message };
  });
}

/** A sync hook runs under other names, and a temporary hook object is there only while its Chart's hooks run. */
export const isDormantHook = (manifest: Manifest, binding: Binding | undefined): boolean =>
  !binding && (isTemporaryHook(manifest) || syncPhasesOf(manifest).length > 0);

export function isPlaced(binding: Binding | undefined): boolean {
  const { claim, schedule, requiredBy, waits = [] } = binding ?? {};
  return (claim ?? schedule ?? requiredBy ?? waits[0]) !== undefined;
}

/** A PriorityClass may be there only for a policy's `schedulePriority`, and the label forbids every policy. */
const isUnplacedOnPurpose = ({ kind, metadata }: Manifest): boolean =>
  kind === 'PriorityClass' || metadata.labels?.[LABELS.claimedBy] !== undefined;

function describeUnplaced(manifest: Manifest, policies: Source['policies']): string {
  const kind = manifest.metadata.namespace === undefined ? 'ClusterPropagationPolicy' : 'PropagationPolicy';
  const step = describeNearMiss(manifest, policies) ?? `Add a ${kind}, or remove the resource`;
  return `No policy selects the resource, so no cluster gets it. ${step}`;
}

/** Names the first policy that would select the resource but for one detail. */
export function describeNearMiss(manifest: Manifest, policies: Source['policies']): string | undefined {
  for (const policy of policies) {
    const [miss] = policy.spec.resourceSelectors.flatMap((selector) => nearMiss(selector, manifest) ?? []);
    const { file, line } = policy.location;
    if (miss) return `${describePolicy(policy)} (${file}:${line}) nearly selects it. ${miss}. Correct the selector`;
  }
  return undefined;
}
