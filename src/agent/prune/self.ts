import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { objectsAt, stringAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS } from '../../kube/builtin-types.js';
import { CONTROLLER_PARTS, NAMESPACE, RBAC, groupKindAt } from '../apply/stages.js';
import type { HandlerContext } from '../handlers/handler.js';
import { collect } from '../live/lookups.js';

/** Beside its workload and permissions, an agent needs its credentials and its volume. */
const AGENT_PARTS = [...CONTROLLER_PARTS, 'Secret', 'PersistentVolumeClaim'];

/** Whether the agent may need this object in order to run. `username` is the agent's own. */
export async function isPartOfAgent(
  key: ResourceKey,
  object: LiveObject,
  username: () => Promise<string | undefined>,
  { kube, options }: HandlerContext,
): Promise<boolean> {
  const kind = groupKindAt(key);
  if (kind !== NAMESPACE && !AGENT_PARTS.includes(kind)) return false;
  const user = await username();
  const [, podNamespace, account] = /^system:serviceaccount:(.+):(.+)$/.exec(user ?? '') ?? [];
  const { namespace, name } = identityOf(key);
  if (kind === NAMESPACE) return name === options.namespace || name === podNamespace;
  if (namespace === options.namespace) return true;
  // The agent may run in a namespace that it shares with others.
  if (namespace === podNamespace && !RBAC.includes(kind)) {
    const runsAs = stringAt(object, 'spec', 'template', 'spec', 'serviceAccountName');
    return (kind === 'ServiceAccount' ? name : runsAs) === account;
  }

  const bindsAgent = (binding: LiveObject): boolean =>
    objectsAt(binding, 'subjects').some((subject) => {
      if (subject.kind === 'User') return subject.name === user;
      if (subject.kind === 'Group')
        return subject.name === `system:serviceaccounts:${podNamespace ?? options.namespace}`;
      return (
        subject.namespace === options.namespace || (subject.namespace === podNamespace && subject.name === account)
      );
    });
  if (!RBAC.includes(kind)) return false;
  if (object.kind.endsWith('Binding')) return bindsAgent(object);

  const queries = namespace
    ? [{ type: ROLE_BINDINGS, namespace }]
    : [{ type: CLUSTER_ROLE_BINDINGS }, { type: ROLE_BINDINGS }];
  for (const query of queries) {
    const grants = await collect(kube, query, (binding) =>
      stringAt(binding, 'roleRef', 'kind') === object.kind && stringAt(binding, 'roleRef', 'name') === name
        ? [bindsAgent(binding)]
        : [],
    );
    if (grants.includes(true)) return true;
  }
  return false;
}
