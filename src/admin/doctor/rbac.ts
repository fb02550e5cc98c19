import pMap from 'p-map';
import { MANAGER } from '../../agent/apply/managers.js';
import { WORKLOAD_KINDS } from '../../agent/causes/workload.js';
import { EVENTS } from '../../agent/report/event-recorder.js';
import { SCALED_OBJECTS } from '../../agent/live/autoscalers.js';
import { RESTART_KEY_SECRET } from '../../agent/restart/key.js';
import { type Manifest, groupKindOf, groupOf } from '../../api/kubernetes/identity.js';
import { restartsOnChange } from '../../api/kubernetes/restart-on-change.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { groupBy } from '../../base/collections.js';
import { stringAt, valueAt } from '../../base/json.js';
import { type KubeApi, MAX_CONCURRENT_REQUESTS, type ResourceType } from '../../kube/api.js';
import * as types from '../../kube/builtin-types.js';
import { Catalog } from '../../kube/catalog.js';
import type { WorkSnapshot } from '../../state/work-branch.js';
import { type Finding, failure, listNames, ok, warning } from './finding.js';

const REVIEWS: ResourceType = {
  apiVersion: 'authorization.k8s.io/v1',
  kind: 'SelfSubjectAccessReview',
  plural: 'selfsubjectaccessreviews',
  namespaced: false,
};
const NODES: ResourceType = { apiVersion: 'v1', kind: 'Node', plural: 'nodes', namespaced: false };

interface Permission {
  readonly type: ResourceType;
  readonly subresource?: string;
  /** The one object that the permission is for. */
  readonly name?: string;
  readonly verbs: readonly string[];
  /**
   * The namespaces in which the permission is needed. A cluster-wide grant also satisfies it. If absent, the grant must
   * be cluster-wide.
   */
  readonly namespaces?: readonly string[];
  readonly purpose: string;
  /** Default: the agent. */
  readonly neededBy?: 'hub';
  /** The agent can run without this permission, but loses a feature. */
  readonly optional?: boolean;
}

function basePermissions(namespace: string): Permission[] {
  const namespaces = [namespace];
  const watching = ['list', 'watch'];
  const forSelf = {
    verbs: ['list'],
    purpose: 'to delete RBAC objects without removing its own permissions',
    optional: true,
  };
  return [
    { type: types.LEASES, verbs: ['get', 'create', 'patch'], namespaces, purpose: 'for its Lease' },
    { type: types.CONFIG_MAPS, verbs: ['list', 'create', 'patch'], namespaces, purpose: 'for its inventory' },
    { type: types.NAMESPACES, verbs: ['get', ...watching], purpose: 'to see which Namespaces are on hold' },
    { type: types.NAMESPACES, verbs: ['create'], purpose: 'to create missing Namespaces', optional: true },
    { type: types.AUTOSCALERS, verbs: watching, purpose: 'to leave autoscaled replicas alone' },
    { type: types.CRDS, verbs: ['get'], purpose: 'to delete custom resources', optional: true },
    { type: types.ROLE_BINDINGS, ...forSelf },
    { type: types.CLUSTER_ROLE_BINDINGS, ...forSelf },
    { type: NODES, verbs: ['list'], purpose: 'to report capacity', optional: true },
    {
      type: types.PODS,
      verbs: ['list'],
      purpose: 'to report capacity and why a workload is not healthy',
      optional: true,
    },
    { type: EVENTS, verbs: ['create', 'patch'], purpose: 'to record Events', optional: true },
  ];
}

function permissionsForKind(type: ResourceType, namespaces: readonly string[] | undefined): Permission[] {
  const purpose = 'to apply and delete the resources placed on this cluster';
  const needs: Permission[] = [
    { type, verbs: ['list', 'watch'], purpose: 'to see drift and health' },
    { type, verbs: ['get', 'create', 'patch', 'delete'], namespaces, purpose },
  ];
  const kind = groupKindOf(type);
  if (kind === 'CronJob.batch') needs.push({ type: types.JOBS, verbs: ['list', 'watch'], purpose: 'for its CronJobs' });
  if (kind !== 'Job.batch') return needs;
  return [
    ...needs,
    { type, subresource: 'status', verbs: ['patch'], namespaces, purpose: 'to withdraw Jobs' },
    { type: types.PODS, verbs: ['list', 'patch', 'delete'], namespaces, purpose: 'to withdraw and delete Jobs' },
  ];
}

function permissionsForCauses(manifests: readonly Manifest[]): Permission[] {
  const workloads = manifests.filter((manifest) => WORKLOAD_KINDS.has(groupKindOf(manifest)));
  const namespaces = [...new Set(workloads.map(({ metadata }) => metadata.namespace ?? 'default'))];
  const need = { namespaces, purpose: 'to say why a workload is not healthy', optional: true };
  return [
    { type: types.CORE_EVENTS, verbs: ['list'], ...need },
    { type: types.CLAIMS, verbs: ['get'], ...need },
  ];
}

/** Checks the agent's permissions with SelfSubjectAccessReviews, which store nothing in the cluster. */
export async function checkRbac(kube: KubeApi, namespace: string, work: WorkSnapshot | undefined): Promise<Finding[]> {
  const catalog = new Catalog(await kube.discover());
  const manifests = [...(work?.works.values() ?? [])].map((file) => file.work.manifest);
  const needs = basePermissions(namespace);
  const keda = catalog.findAny(SCALED_OBJECTS);
  if (keda) needs.push({ type: keda, verbs: ['list'], purpose: 'to leave paused workloads alone', optional: true });
  needs.push(...permissionsForCauses(manifests));
  if (manifests.some(restartsOnChange)) {
    const [name, purpose] = [RESTART_KEY_SECRET, `for ${ANNOTATIONS.restartOnChange}`];
    needs.push({ type: types.SECRETS, name, verbs: ['get', 'patch'], namespaces: [namespace], purpose });
  }
  const unserved: string[] = [];
  for (const [kind, ofKind] of groupBy(manifests, groupKindOf)) {
    const type = ofKind[0] && catalog.findAny(ofKind[0]);
    const namespaces = [...new Set(ofKind.map(({ metadata }) => metadata.namespace ?? 'default'))];
    if (type) needs.push(...permissionsForKind(type, type.namespaced ? namespaces : undefined));
    else unserved.push(kind);
  }

  const user = (await kube.username()) ?? "The agent's user";
  const reviewed = await pMap(needs, (need) => review(kube, need, user), { concurrency: MAX_CONCURRENT_REQUESTS });
  const lacking = reviewed.filter((finding) => finding !== undefined);
  const all = `${user} may do all that the agent needs${work ? ', also for each kind in its Works' : ''}.`;
  const fix = 'Install their CRDs, or let the agent do so, and run doctor again.';
  return [
    ...(lacking.length > 0 ? lacking : [ok('rbac', all)]),
    ...(unserved.length > 0
      ? [
          warning(
            'rbac',
            `The cluster does not serve these kinds, so they were not checked: ${listNames(unserved)}.`,
            fix,
          ),
        ]
      : []),
  ];
}

/** Undefined if the user has the permission. */
export async function review(kube: KubeApi, need: Permission, user: string): Promise<Finding | undefined> {
  const { type, subresource, name, purpose, neededBy = 'agent' } = need;
  const group = groupOf(type.apiVersion);
  const may = async (verb: string, namespace?: string): Promise<boolean> => {
    const spec = { resourceAttributes: { group, resource: type.plural, subresource, name, verb, namespace } };
    const manifest = { apiVersion: REVIEWS.apiVersion, kind: REVIEWS.kind, metadata: { name: '' }, spec };
    const answer = await kube.create({ type: REVIEWS, name: '' }, manifest, { fieldManager: MANAGER });
    return valueAt(answer, 'status', 'allowed') === true;
  };

  const verbs = new Set<string>();
  const places = new Set<string>();
  for (const verb of need.verbs) {
    if (await may(verb)) continue;
    if (!need.namespaces) verbs.add(verb);
    for (const namespace of need.namespaces ?? []) {
      if (await may(verb, namespace)) continue;
      verbs.add(verb);
      places.add(namespace);
    }
  }
  if (verbs.size === 0) return undefined;
  const resource = subresource ? `${type.plural}/${subresource}` : type.plural;
  const where = places.size > 0 ? `in ${listNames([...places])}` : 'throughout the cluster';
  const message = `${user} may not ${[...verbs].join(', ')} ${resource}${name ? `/${name}` : ''} ${where}. The ${neededBy} needs that ${purpose}.`;
  const names = name ? `resourceNames: [${name}], ` : '';
  const rule = `{apiGroups: ["${group}"], resources: [${resource}], ${names}verbs: [${[...verbs].join(', ')}]}`;
  const fix = `Add to ${places.size > 0 ? 'a Role there' : 'its ClusterRole'}: ${rule}`;
  return (need.optional ? warning : failure)('rbac', message, fix);
}

/**
 * The API server's time, to the second, taken from the `creationTimestamp` of a SelfSubjectReview. Every user may
 * create one.
 */
export async function apiServerTime(kube: KubeApi): Promise<number | undefined> {
  const [apiVersion, kind] = ['authentication.k8s.io/v1', 'SelfSubjectReview'];
  const type = { apiVersion, kind, plural: 'selfsubjectreviews', namespaced: false };
  const answer = await kube
    .create({ type, name: '' }, { apiVersion, kind, metadata: { name: '' } }, { fieldManager: MANAGER })
    .catch(() => undefined);
  return Date.parse(stringAt(answer, 'metadata', 'creationTimestamp') ?? '') || undefined;
}
