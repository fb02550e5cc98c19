// The words that stand for a kind, on the command line and in depends-on.
import { type Manifest, groupOf } from '../api/kubernetes/identity.js';
import type { Source } from '../api/source/source.js';
import { stringAt, valueAt } from '../base/json.js';
import { BUILT_IN_KINDS, definedKind } from './scope.js';

export interface GroupKind {
  readonly group: string;
  readonly kind: string;
}

/** kubectl's short names, with spaces between them. */
const SHORT_NAMES: Partial<Record<string, string>> = {
  ConfigMap: 'cm',
  CronJob: 'cj',
  CustomResourceDefinition: 'crd crds',
  DaemonSet: 'ds',
  Deployment: 'deploy',
  Endpoints: 'ep',
  Event: 'ev',
  HorizontalPodAutoscaler: 'hpa',
  Ingress: 'ing',
  LimitRange: 'limits',
  Namespace: 'ns',
  NetworkPolicy: 'netpol',
  Node: 'no',
  PersistentVolume: 'pv',
  PersistentVolumeClaim: 'pvc',
  Pod: 'po',
  PodDisruptionBudget: 'pdb',
  PriorityClass: 'pc',
  ReplicaSet: 'rs',
  ResourceQuota: 'quota',
  Service: 'svc',
  ServiceAccount: 'sa',
  StatefulSet: 'sts',
  StorageClass: 'sc',
};

export function pluralName(kind: string): string {
  const singular = kind.toLowerCase();
  if (kind === 'Endpoints') return singular;
  if (/[^aeiou]y$/.test(singular)) return `${singular.slice(0, -1)}ies`;
  return singular + (/(s|x|ch|sh)$/.test(singular) ? 'es' : 's');
}

export interface KnownKind extends GroupKind {
  /** Every word that may stand for the kind. */
  readonly names: readonly string[];
  /** The source has a resource of this kind. */
  readonly used: boolean;
}

/** The built-in kinds, the kinds of the source's resources, and the kinds that its CRDs define. */
export function knownKinds({ templates }: Pick<Source, 'templates'>, others: readonly GroupKind[] = []): KnownKind[] {
  const known = new Map<string, KnownKind>();
  const add = ({ group, kind }: GroupKind, used: boolean, names: string[] = []): void => {
    const before = known.get(`${kind}.${group}`) ?? { used: false, names: [kind.toLowerCase(), pluralName(kind)] };
    known.set(`${kind}.${group}`, { group, kind, used: used || before.used, names: [...before.names, ...names] });
  };
  for (const builtIn of BUILT_IN_KINDS) add(builtIn, false, SHORT_NAMES[builtIn.kind]?.split(' '));
  for (const other of others) add(other, true);
  for (const template of templates.values()) {
    const [{ manifest }] = template.variants;
    add({ group: groupOf(manifest.apiVersion), kind: manifest.kind }, true);
    const defined = definedKind(manifest);
    if (defined) add(defined, false, namesInCrd(manifest));
  }
  return [...known.values()];
}

function namesInCrd(crd: Manifest): string[] {
  const names = [stringAt(crd, 'spec', 'names', 'plural'), valueAt(crd, 'spec', 'names', 'shortNames')];
  return names.flat().filter((name) => typeof name === 'string');
}

/** The kinds that a word such as `deploy`, `Deployment` or `deployments.apps` can mean. */
export function kindsNamed(word: string, known: readonly KnownKind[]): KnownKind[] {
  const [name = '', ...rest] = word.toLowerCase().split('.');
  return known.filter(({ names, group }) => names.includes(name) && (rest.length === 0 || rest.join('.') === group));
}
