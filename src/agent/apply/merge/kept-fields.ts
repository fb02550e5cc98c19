// The fields that stay in a live object although its manifest lacks them.
import { groupKindOf } from '../../../api/kubernetes/identity.js';
import { markKeysOf } from '../../../api/kubernetes/keep-marks.js';
import { stringAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { managedFields } from '../managers.js';
import { type FieldPath, isItemStep } from './field-set.js';

/**
 * - `Always`: Kubernetes bound or allocated the value. Removing it would be refused, or would cut a claim off its
 *   volume or a Service off its address.
 * - `IfShared`: the field goes when a manifest drops it, but never if someone else owns it too.
 * - `IfNeverApplied`: the field goes when a manifest drops it, but never because an earlier tool had set it.
 * - `UnlessDropped`: as `IfNeverApplied`, except that kubectl's last applied manifest counts as a previous manifest.
 */
export type Keep = 'Always' | 'IfShared' | 'IfNeverApplied' | 'UnlessDropped';

interface Rule {
  readonly keep: Keep;
  /** Absent if the rule is for every kind. */
  readonly kinds?: readonly string[];
  /** Matches a path, written as names with spaces between and "*" for a list item, and every field inside it. */
  readonly path: RegExp;
}

/** In `path`, "|" and brackets are as in a regular expression, and "…" stands for any text. */
const rule = (keep: Keep, path: string, ...kinds: string[]): Rule => ({
  keep,
  kinds: kinds.length > 0 ? kinds : undefined,
  path: new RegExp(`^(?:${path.replaceAll('.', '\\.').replaceAll('*', '\\*').replaceAll('…', '.*')})(?: |$)`),
});

const RULES: readonly Rule[] = [
  rule('Always', 'status'),
  rule('Always', 'spec (volumeName|storageClassName|dataSource|dataSourceRef)', 'PersistentVolumeClaim'),
  rule('Always', 'spec claimRef', 'PersistentVolume'),
  rule(
    'Always',
    'metadata annotations (pv|volume|volume.beta).kubernetes.io/…',
    'PersistentVolumeClaim',
    'PersistentVolume',
  ),
  rule('Always', 'spec (clusterIP|clusterIPs|healthCheckNodePort|ports * nodePort)', 'Service'),
  rule('Always', 'spec nodeName', 'Pod'),
  rule('Always', 'spec (podCIDR|podCIDRs|providerID)', 'Node'),
  rule('Always', 'spec finalizers|metadata labels kubernetes.io/metadata.name', 'Namespace'),
  rule('Always', 'metadata annotations (deployment.kubernetes.io/…|deprecated.daemonset.template.generation)'),
  rule('Always', 'metadata annotations kubernetes.io/service-account.uid', 'Secret'),
  // Removing it would roll the pods.
  rule('Always', 'spec template metadata annotations gitmada.io/restarts'),
  rule('IfShared', 'spec replicas'),
  rule('IfShared', '…annotations kubectl.kubernetes.io/restartedAt'),
  rule('IfShared', '(webhooks * clientConfig|spec|spec conversion webhook clientConfig) caBundle'),
  rule('IfNeverApplied', 'spec (ipFamilies|ipFamilyPolicy|loadBalancerClass)', 'Service'),
  rule('IfNeverApplied', 'type|immutable', 'Secret'),
  rule('IfNeverApplied', 'secrets', 'ServiceAccount'),
  rule('IfNeverApplied', 'metadata (finalizers|ownerReferences)'),
];

const REQUIRED_SECRET_KEYS = new Map([
  ['kubernetes.io/tls', 'tls.crt|tls.key'],
  ['kubernetes.io/dockerconfigjson', '.dockerconfigjson'],
  ['kubernetes.io/dockercfg', '.dockercfg'],
  ['kubernetes.io/ssh-auth', 'ssh-privatekey'],
]);

/** Returns a function that says whether, and when, a field of this object stays. */
export function keptFieldsOf(object: LiveObject): (path: FieldPath) => Keep | undefined {
  const kind = groupKindOf(object);
  const rules = [...RULES.filter(({ kinds }) => kinds?.includes(kind) ?? true), ...rulesFromContent(object, kind)];
  return (path) => {
    const text = path.map((step) => (isItemStep(step) ? '*' : step.slice(2))).join(' ');
    return rules.find((each) => each.path.test(text))?.keep;
  };
}

function rulesFromContent(object: LiveObject, kind: string): Rule[] {
  // Marks such as `helm.sh/resource-policy: keep` protect the object from deletion.
  const rules = markKeysOf(object).map((key) => rule('IfNeverApplied', `metadata (labels|annotations) ${key}`));
  if (kind === 'Secret' && object.type === 'kubernetes.io/service-account-token')
    rules.push(rule('Always', 'data (token|ca.crt|namespace)'));
  // The API server would refuse to remove these keys, and the Secret could never be adopted.
  if (kind === 'Secret' && object.immutable === true) rules.push(rule('IfNeverApplied', 'data'));
  const requiredKeys = kind === 'Secret' && REQUIRED_SECRET_KEYS.get(stringAt(object, 'type') ?? '');
  if (requiredKeys) rules.push(rule('IfNeverApplied', `data (${requiredKeys})`));
  // Nothing says whether a tool or a controller set the keys of such a Secret, and a lost value may be the only copy.
  if (kind === 'Secret' && managedFields(object).some(({ manager }) => manager === 'before-first-apply'))
    rules.push(rule('UnlessDropped', 'data'));
  // Resetting these would release the Service's node ports, or its load balancer and external address.
  if (kind === 'Service' && ['NodePort', 'LoadBalancer'].includes(stringAt(object, 'spec', 'type') ?? ''))
    rules.push(rule('UnlessDropped', 'spec (type|externalTrafficPolicy|loadBalancerIP)'));
  if (kind === 'ClusterRole.rbac.authorization.k8s.io' && object.aggregationRule) rules.push(rule('IfShared', 'rules'));
  return rules;
}
