import { type Manifest, groupOf } from '../../api/kubernetes/identity.js';
import { OWN_KINDS } from '../../api/source/schemas/own-kinds.js';
import type { Source } from '../../api/source/source.js';
import { stringAt, valueAt } from '../../base/json.js';
import { didYouMean } from '../../base/suggest.js';
import { primaryManifest } from '../../decide/model/manifests.js';
import { BUILT_IN_KINDS, definedKind } from '../../kinds/scope.js';

export interface GroupKind {
  readonly group: string;
  readonly kind: string;
}

/**
 * The words after `gitmada get` that list gitmada's own objects instead of a kind of manifest in the source. Each maps
 * to its aliases.
 */
const LIST_ALIASES = {
  clusters: ['cluster'],
  bindings: ['binding'],
  resourcebindings: ['resourcebinding', 'rb'],
  clusterresourcebindings: ['clusterresourcebinding', 'crb'],
  works: ['work', 'wk'],
  deletions: ['deletion'],
  federatedresourcequotas: ['federatedresourcequota', 'frq'],
  charts: ['chart'],
  rollouts: ['rollout'],
  cronfederatedhpas: ['cronfederatedhpa', 'cronfhpa'],
};
export type ListName = keyof typeof LIST_ALIASES;

const LIST_NAMES = Object.keys(LIST_ALIASES) as ListName[];
export const LIST_WORDS = LIST_NAMES.flatMap((list) => [list, ...LIST_ALIASES[list]]);

export function resolveList(word: string): ListName | undefined {
  return LIST_NAMES.find((list) => [list, ...LIST_ALIASES[list]].includes(word.toLowerCase()));
}

/** The words that a shell offers after `gitmada get`: each list, and the plural of each built-in kind. */
export function completionWords(): string[] {
  return [...new Set([...LIST_NAMES, ...BUILT_IN_KINDS.map(({ kind }) => pluralName(kind))])];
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

function pluralName(kind: string): string {
  const singular = kind.toLowerCase();
  if (kind === 'Endpoints') return singular;
  if (/[^aeiou]y$/.test(singular)) return `${singular.slice(0, -1)}ies`;
  return singular + (/(s|x|ch|sh)$/.test(singular) ? 'es' : 's');
}

interface KnownKind extends GroupKind {
  /** Every word that may stand for the kind on the command line. */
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
    const manifest = primaryManifest(template);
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

/**
 * Finds the kind that a word on the command line names, as kubectl does: `deploy`, `Deployment` or `deployments.apps`.
 * `otherWords` are further candidates for the suggestion after a typo, and `otherKinds` are in use though the
 * source lacks them.
 */
export function resolveKind(
  word: string,
  source: Pick<Source, 'templates'>,
  otherWords: readonly string[] = [],
  otherKinds: readonly GroupKind[] = [],
): GroupKind {
  const known = knownKinds(source, otherKinds);
  const [name = '', ...rest] = word.toLowerCase().split('.');
  const named = known.filter(
    ({ names, group }) => names.includes(name) && (rest.length === 0 || rest.join('.') === group),
  );
  const [match, other] = named.some(({ used }) => used) ? named.filter(({ used }) => used) : named;
  if (!match) {
    const own = OWN_KINDS.find(({ kind }) => [kind.toLowerCase(), pluralName(kind)].includes(name));
    if (own && !resolveList(name))
      throw new Error(
        `The kind ${own.kind} goes to no cluster, and has no status. "gitmada explain KIND/NAME" shows what applies to a resource, and "gitmada validate" checks the source.`,
      );
    const words = [...otherWords, ...known.flatMap(({ names }) => names)];
    throw new Error(`The source has no kind called "${word}".${didYouMean(name, words)}`);
  }
  if (other?.used && match.group !== '')
    throw new Error(`"${word}" is in several API groups. Write ${name}.${match.group} or ${name}.${other.group}.`);
  return match;
}
