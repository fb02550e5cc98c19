import { keyOfManifest } from '../../api/kubernetes/identity.js';
import { type JsonObject, objectsAt, stringAt, valueAt } from '../../base/json.js';
import { changedImmutableFields } from '../../kinds/immutable.js';
import { isRoleBinding } from '../../api/kubernetes/recreation.js';
import type { KubeApi, LiveObject } from '../../kube/api.js';
import { CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS, ROLES, ROLE_BINDINGS } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import { MANAGER } from '../apply/managers.js';
import type { ServedObject } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import { collect } from '../live/lookups.js';
import { isPartOfAgent } from '../prune/self.js';

const SELF_SUBJECT_REVIEWS = {
  apiVersion: 'authentication.k8s.io/v1',
  kind: 'SelfSubjectReview',
  plural: 'selfsubjectreviews',
  namespaced: false,
};

interface Identity {
  readonly username: string;
  readonly groups: readonly string[];
}

/**
 * Whether deleting the object could stop the agent, which would then never create it again. A binding counts if it
 * gives the agent, by name or through a group, any right that no other binding gives it.
 */
export async function isNeededByAgent(
  { key }: ServedObject,
  live: LiveObject,
  context: HandlerContext,
): Promise<boolean> {
  const { kube, desiredState } = context;
  if (!isRoleBinding(live) && live.metadata.namespace === context.options.namespace) return true;
  const agent = isRoleBinding(live) ? await identityOfAgent(context.options.kube) : undefined;
  if (!agent) return isPartOfAgent(key, live, () => kube.username(), context);
  if (!binds(live, agent) || agent.groups.includes('system:masters')) return false;

  const { namespace, uid } = live.metadata;
  // Two bindings that change in one commit must not each rely on the other.
  const stays = (binding: LiveObject): boolean => {
    const next = desiredState.objects.get(keyOfManifest(binding))?.work.manifest;
    const changes = next && (changedImmutableFields(binding, next).length > 0 || !binds(next, agent));
    return binding.metadata.uid !== uid && !binding.metadata.deletionTimestamp && !changes;
  };
  const others: JsonObject[] = [];
  for (const query of [{ type: CLUSTER_ROLE_BINDINGS }, ...(namespace ? [{ type: ROLE_BINDINGS, namespace }] : [])]) {
    const bindings = await collect(kube, query, (each) => (binds(each, agent) && stays(each) ? [each] : []));
    for (const binding of bindings) others.push(...(await rulesOf(binding, kube)));
  }
  return !(await rulesOf(live, kube))
    .flatMap(singleRights)
    .every((right) => others.some((rule) => covers(rule, right)));
}

/** Undefined if the server does not allow a SelfSubjectReview. */
async function identityOfAgent(kube: KubeApi): Promise<Identity | undefined> {
  const { apiVersion, kind } = SELF_SUBJECT_REVIEWS;
  try {
    const address = { type: SELF_SUBJECT_REVIEWS, name: '' };
    const review = await kube.create(address, { apiVersion, kind, metadata: { name: '' } }, { fieldManager: MANAGER });
    const user = valueAt(review, 'status', 'userInfo');
    return { username: stringAt(user, 'username') ?? '', groups: listAt(user, 'groups') };
  } catch (error) {
    if (hasStatus(error, 403, 404)) return undefined;
    throw error;
  }
}

function binds(binding: JsonObject, { username, groups }: Identity): boolean {
  return objectsAt(binding, 'subjects').some((subject) => {
    const name = stringAt(subject, 'name') ?? '';
    if (subject.kind === 'Group') return groups.includes(name);
    const namespace = stringAt(subject, 'namespace') || stringAt(binding, 'metadata', 'namespace');
    return username === (subject.kind === 'User' ? name : `system:serviceaccount:${namespace}:${name}`);
  });
}

async function rulesOf(binding: LiveObject, kube: KubeApi): Promise<JsonObject[]> {
  const name = stringAt(binding, 'roleRef', 'name') ?? '';
  const isNamespaced = stringAt(binding, 'roleRef', 'kind') === 'Role';
  const role = await kube.get(
    isNamespaced ? { type: ROLES, namespace: binding.metadata.namespace, name } : { type: CLUSTER_ROLES, name },
  );
  return objectsAt(role, 'rules');
}

function listAt(object: unknown, field: string): string[] {
  const list = valueAt(object, field);
  return Array.isArray(list) ? list.filter((item) => typeof item === 'string') : [];
}

const RULE_LISTS = ['verbs', 'apiGroups', 'resources', 'nonResourceURLs', 'resourceNames'];

/** One value from each list that a rule has, such as `{ verbs: 'get', apiGroups: '', resources: 'pods' }`. */
type Right = Readonly<Record<string, string>>;

function singleRights(rule: JsonObject): Right[] {
  return RULE_LISTS.reduce<Right[]>(
    (rights, list) =>
      listAt(rule, list).length === 0
        ? rights
        : rights.flatMap((right) => listAt(rule, list).map((value) => ({ ...right, [list]: value }))),
    [{}],
  );
}

function covers(rule: JsonObject, right: Right): boolean {
  return RULE_LISTS.every((list) => {
    const [allowed, value] = [listAt(rule, list), right[list]];
    if (list === 'resourceNames') return allowed.length === 0 || (value !== undefined && allowed.includes(value));
    return value === undefined || allowed.includes(value) || allowed.includes('*');
  });
}
