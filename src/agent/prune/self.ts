import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { objectsAt, stringAt } from '../../base/json.js';
import { podDependencies } from '../../kinds/dependencies.js';
import { blockerOf } from '../../kube/admission.js';
import type { KubeApi, LiveObject } from '../../kube/api.js';
import { CLUSTER_ROLE_BINDINGS, PODS, ROLE_BINDINGS } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import { CONTROLLER_PARTS, NAMESPACE, RBAC, groupKindAt } from '../apply/stages.js';
import type { HandlerContext } from '../handlers/handler.js';
import { collect } from '../live/lookups.js';

/** Besides its workload and RBAC, an agent needs the Secrets with its credentials, and its volume. */
const AGENT_PARTS = [...CONTROLLER_PARTS, 'Secret', 'PersistentVolumeClaim'];

const PRIORITY_CLASS = 'PriorityClass.scheduling.k8s.io';

interface AgentIdentity {
  readonly user: string | undefined;
  /** The namespace of the agent's Lease and inventory. */
  readonly systemNamespace: string;
  /** The namespace and name of the agent's ServiceAccount, if it runs as one. */
  readonly accountNamespace: string | undefined;
  readonly account: string | undefined;
}

/**
 * Whether the agent may need this object in order to run. A fleet can manage its own agents, and an agent that deleted
 * itself would cut the cluster off. `username` returns the agent's own Kubernetes username.
 */
export async function isPartOfAgent(
  key: ResourceKey,
  object: LiveObject,
  username: () => Promise<string | undefined>,
  { kube, options: { namespace: systemNamespace } }: HandlerContext,
): Promise<boolean> {
  const kind = groupKindAt(key);
  if (kind === PRIORITY_CLASS || (kind === 'ConfigMap' && identityOf(key).namespace === systemNamespace))
    return isUsedByPod(object, kube, systemNamespace);
  if (kind !== NAMESPACE && !AGENT_PARTS.includes(kind)) return false;
  const user = await username().catch((error: unknown) => {
    // Only a user other than a ServiceAccount can be unknown for this reason, and such an agent needs only its RBAC.
    if (blockerOf(error) && !RBAC.includes(kind)) return undefined;
    throw error;
  });
  const [, accountNamespace, account] = /^system:serviceaccount:(.+):(.+)$/.exec(user ?? '') ?? [];
  const { namespace, name } = identityOf(key);
  if (kind === NAMESPACE) return name === systemNamespace || name === accountNamespace;
  if (namespace === systemNamespace) return true;
  if (RBAC.includes(kind))
    return grantsToAgent(key, object, { user, systemNamespace, accountNamespace, account }, kube);

  // The agent's pod may share its namespace with other workloads. There, only its ServiceAccount and the workloads that
  // run as that account are protected.
  const runsAs = stringAt(object, 'spec', 'template', 'spec', 'serviceAccountName');
  return namespace === accountNamespace && (kind === 'ServiceAccount' ? name : runsAs) === account;
}

/**
 * Whether a pod beside the agent's Lease refers to this ConfigMap or PriorityClass. During an upgrade the old pod does,
 * after the work commit has stopped doing so, and could not be started again without it.
 */
async function isUsedByPod(
  { kind, metadata: { name } }: LiveObject,
  kube: KubeApi,
  namespace: string,
): Promise<boolean> {
  const uses = (pod: LiveObject): boolean =>
    kind === 'PriorityClass'
      ? stringAt(pod, 'spec', 'priorityClassName') === name
      : podDependencies(pod, namespace).some((used) => used.kind === kind && used.name === name);
  const users = await collect(kube, { type: PODS, namespace }, (pod) => [uses(pod)]).catch(
    (error: unknown): boolean[] => {
      // Listing pods is an optional right, which the agent's chart always grants.
      if (hasStatus(error, 403)) return [];
      throw error;
    },
  );
  return users.includes(true);
}

/** Whether the object is a binding that names the agent, or a role that such a binding refers to. */
async function grantsToAgent(
  key: ResourceKey,
  object: LiveObject,
  agent: AgentIdentity,
  kube: KubeApi,
): Promise<boolean> {
  if (object.kind.endsWith('Binding')) return bindsAgent(object, agent);
  const { namespace, name } = identityOf(key);
  const queries = namespace
    ? [{ type: ROLE_BINDINGS, namespace }]
    : [{ type: CLUSTER_ROLE_BINDINGS }, { type: ROLE_BINDINGS }];
  for (const query of queries) {
    const grants = await collect(kube, query, (binding) =>
      stringAt(binding, 'roleRef', 'kind') === object.kind && stringAt(binding, 'roleRef', 'name') === name
        ? [bindsAgent(binding, agent)]
        : [],
    );
    if (grants.includes(true)) return true;
  }
  return false;
}

function bindsAgent(binding: LiveObject, { user, systemNamespace, accountNamespace, account }: AgentIdentity): boolean {
  return objectsAt(binding, 'subjects').some(({ kind, namespace, name }) => {
    if (kind === 'User') return name === user;
    if (kind === 'Group') return name === `system:serviceaccounts:${accountNamespace ?? systemNamespace}`;
    return namespace === systemNamespace || (namespace === accountNamespace && name === account);
  });
}
