// Deleting the Service or the pods behind an admission webhook takes that webhook down. If it fails closed and has to
// admit their replacements, those can never be created, and the webhook blocks whatever else it covers for good.
import { type Manifest, groupKindOf } from '../../api/kubernetes/identity.js';
import { alternativeFor } from '../../api/kubernetes/recreation.js';
import { matchesLabels } from '../../api/kubernetes/selectors.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { type JsonObject, objectAt, objectsAt, stringAt, valueAt } from '../../base/json.js';
import type { Cascade, KubeApi, ListQuery, LiveObject } from '../../kube/api.js';
import { NAMESPACES, SERVICES, WEBHOOK_CONFIGURATIONS } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import { collect } from '../live/lookups.js';

type Labels = Record<string, string>;

/** What has to be created, as `GROUP/PLURAL`, before an object of each kind serves requests again. */
const CREATED = new Map([
  ['Service', ['/services', '/endpoints', 'discovery.k8s.io/endpointslices']],
  ['Deployment.apps', ['apps/deployments', 'apps/replicasets', '/pods']],
  ['DaemonSet.apps', ['apps/daemonsets', 'apps/controllerrevisions', '/pods']],
  ['ReplicaSet.apps', ['apps/replicasets', '/pods']],
  ['Pod', ['/pods']],
]);

/** Why deleting the object would stop a webhook that must admit the new one, and the next step. */
export async function describeOwnWebhook(
  manifest: Manifest,
  live: LiveObject,
  cascade: Cascade,
  kube: KubeApi,
): Promise<string | undefined> {
  const created = CREATED.get(groupKindOf(live));
  const hasPodTemplate = objectAt(live, 'spec', 'template') !== undefined;
  if (!created || (hasPodTemplate && cascade === 'Orphan')) return undefined;
  const { namespace = '' } = live.metadata;
  const services = await servicesInFrontOf(live, kube);
  if (services.length === 0) return undefined;

  const isCandidate = (webhook: JsonObject): boolean =>
    webhook.failurePolicy !== 'Ignore' &&
    stringAt(webhook, 'clientConfig', 'service', 'namespace') === namespace &&
    services.includes(stringAt(webhook, 'clientConfig', 'service', 'name') ?? '') &&
    objectsAt(webhook, 'rules').some((rule) => created.some((resource) => coversCreating(rule, resource))) &&
    [manifest.metadata.labels, podLabelsOf(manifest)].some((labels) =>
      matchesLabels(objectAt(webhook, 'objectSelector') ?? {}, labels),
    );
  for (const type of WEBHOOK_CONFIGURATIONS) {
    for (const webhook of await listIfAllowed(kube, { type }, (each) =>
      objectsAt(each, 'webhooks').filter(isCandidate),
    )) {
      const labels = (await kube.get({ type: NAMESPACES, name: namespace }))?.metadata.labels;
      if (!matchesLabels(objectAt(webhook, 'namespaceSelector') ?? {}, labels)) continue;
      const next = hasPodTemplate
        ? `Set the annotation ${ANNOTATIONS.cascade}: Orphan to keep the old pods until the new ones are ready`
        : alternativeFor(live);
      return `The ${live.kind} is not recreated, because it serves the webhook ${stringAt(webhook, 'name')}, which would be down and block its replacement. ${next}`;
    }
  }
  return undefined;
}

const podLabelsOf = (object: Manifest): Labels | undefined =>
  (objectAt(object, 'spec', 'template', 'metadata', 'labels') as Labels | undefined) ?? object.metadata.labels;

/** The names of the Services that select the object's pods. For a Service, its own name. */
async function servicesInFrontOf(live: LiveObject, kube: KubeApi): Promise<string[]> {
  if (live.kind === 'Service') return [live.metadata.name];
  return listIfAllowed(kube, { type: SERVICES, namespace: live.metadata.namespace }, (service) => {
    const selector = objectAt(service, 'spec', 'selector') as Labels | undefined;
    return selector && matchesLabels({ matchLabels: selector }, podLabelsOf(live)) ? [service.metadata.name] : [];
  });
}

function coversCreating(rule: JsonObject, resource: string): boolean {
  const [group = '', plural = ''] = resource.split('/');
  const lists = (field: string, value: string): boolean => {
    const list = valueAt(rule, field);
    return Array.isArray(list) && [value, '*', '*/*'].some((each) => list.includes(each));
  };
  return (
    rule.scope !== 'Cluster' && lists('operations', 'CREATE') && lists('apiGroups', group) && lists('resources', plural)
  );
}

/** An agent with narrow rights cannot have installed a webhook, and must still be able to recreate its own objects. */
function listIfAllowed<Value>(
  kube: KubeApi,
  query: ListQuery,
  pick: (object: LiveObject) => Value[],
): Promise<Value[]> {
  return collect(kube, query, pick).catch((error: unknown) => {
    if (hasStatus(error, 403, 404)) return [];
    throw error;
  });
}
