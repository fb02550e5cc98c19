// Whether someone other than git decides an object's replica count.
import { type Manifest, type ResourceKey, describeKey } from '../../../api/kubernetes/identity.js';
import { ignoredFieldsOf, isIgnored } from '../../../api/kubernetes/ignored-fields.js';
import { LABELS } from '../../../api/kubernetes/well-known.js';
import { numberAt, sameJson, stringAt } from '../../../base/json.js';
import { builtInScope } from '../../../kinds/scope.js';
import type { LiveObject } from '../../../kube/api.js';
import type { ServedObject } from '../../desired/desired-state.js';
import type { HandlerContext } from '../../handlers/handler.js';
import { REPLICAS, SCALED_OBJECTS } from '../../live/autoscalers.js';
import type { ObjectState } from '../decide-write.js';
import { managedFields } from '../managers.js';

function retainsReplicas(manifest: Manifest): boolean {
  const label = stringAt(manifest, 'metadata', 'labels', LABELS.retainReplicas);
  return label === 'true' || isIgnored(ignoredFieldsOf(manifest), ...REPLICAS);
}

const hasKnownAutoscaler = ({ key }: ServedObject, { scaled, cache }: HandlerContext): boolean =>
  scaled.has(key) || cache.isAutoscaled(key);

/** Makes no request, so the answer may be out of date. */
export function isAutoscaledInCache(desired: ServedObject, context: HandlerContext): boolean {
  return retainsReplicas(desired.work.manifest) || hasKnownAutoscaler(desired, context);
}

/** Asks the API server where the cache could be wrong in a way that would reset the count. */
export async function readScaling(
  desired: ServedObject,
  object: LiveObject,
  context: HandlerContext,
): Promise<Pick<ObjectState, 'autoscaled' | 'scaledField'>> {
  const isRetained = retainsReplicas(desired.work.manifest);
  const isTarget =
    hasKnownAutoscaler(desired, context) || (!isRetained && (await hasLiveAutoscaler(desired, object, context)));
  const field =
    isTarget && !builtInScope(object) ? await context.lookups.scaleFieldOf(desired.address.type) : undefined;
  return field && !sameJson(field, REPLICAS)
    ? { autoscaled: isRetained, scaledField: field }
    : { autoscaled: isRetained || isTarget };
}

async function hasLiveAutoscaler(
  { key, work }: ServedObject,
  object: LiveObject,
  context: HandlerContext,
): Promise<boolean> {
  const { lookups, catalog, options } = context;
  const hasKeda = catalog.findAny(SCALED_OBJECTS) !== undefined;
  const replicas = numberAt(object, ...REPLICAS);
  if (replicas === undefined || replicas === numberAt(work.manifest, ...REPLICAS)) {
    // A custom kind may keep its count in another field.
    return hasKeda && !builtInScope(object) && (await hasScaledObject(key, context)) === true;
  }
  if (await lookups.isAutoscaled(key)) return true;

  // KEDA may have been installed since the last API discovery. Whoever scales to zero leaves no entry in managedFields.
  const scalers = managedFields(object).filter(({ subresource }) => subresource === 'scale');
  if (!hasKeda && scalers.length === 0 && replicas > 0) return false;
  const isTarget = await hasScaledObject(key, context);
  if (isTarget !== undefined || !hasKeda) return isTarget === true;
  // The API server names a field manager after its program, which in KEDA's images is `keda`.
  if (scalers.some((entry) => /^keda\b/.test(stringAt(entry, 'manager') ?? ''))) return true;
  if (replicas === 0) {
    options.logger.warn(
      { resource: describeKey(key) },
      'Cannot tell whether KEDA has paused the workload. Allow the agent to list scaledobjects.keda.sh',
    );
  }
  return false;
}

/** A ScaledObject that the agent is about to delete does not count, so that one `--once` run restores git's count. */
async function hasScaledObject(key: ResourceKey, { lookups, inventory }: HandlerContext): Promise<boolean | undefined> {
  const stays = (scaler: ResourceKey): boolean => {
    const entry = inventory.get(scaler);
    return entry?.dropped === undefined || entry.preserve === true;
  };
  return (await lookups.scaledObjectsOf(key))?.some(stays);
}
