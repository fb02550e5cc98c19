import { groupOf } from '../../api/kubernetes/identity.js';
import type { Source } from '../../api/source/source.js';
import { stringAt, valueAt } from '../../base/json.js';
import { didYouMean } from '../../base/suggest.js';
import { BUILT_IN_KINDS, definedKind } from '../../kinds/scope.js';

export interface GroupKind {
  readonly group: string;
  readonly kind: string;
}

const SHORT_NAMES: Partial<Record<string, string>> = {
  ConfigMap: 'cm',
  CronJob: 'cj',
  CustomResourceDefinition: 'crd crds',
  DaemonSet: 'ds',
  Deployment: 'deploy',
  HorizontalPodAutoscaler: 'hpa',
  Ingress: 'ing',
  LimitRange: 'limits',
  Namespace: 'ns',
  NetworkPolicy: 'netpol',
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

function usualNames(kind: string): string[] {
  const singular = kind.toLowerCase();
  const plural = /[^aeiou]y$/.test(singular)
    ? `${singular.slice(0, -1)}ies`
    : singular + (/(s|x|ch|sh)$/.test(singular) ? 'es' : 's');
  return [singular, plural];
}

/** The kind that a word on the command line names, as kubectl would take it: `deploy`, `Deployment`, `deployments.apps`. */
export function resolveKind(
  word: string,
  { templates }: Pick<Source, 'templates'>,
  otherWords: readonly string[] = [],
): GroupKind {
  const known = new Map<string, GroupKind & { names: string[]; used: boolean }>();
  const add = ({ group, kind }: GroupKind, used: boolean, names: string[] = []): void => {
    const before = known.get(`${kind}.${group}`);
    known.set(`${kind}.${group}`, {
      group,
      kind,
      used: used || (before?.used ?? false),
      names: [...(before?.names ?? usualNames(kind)), ...names],
    });
  };
  for (const builtIn of BUILT_IN_KINDS) add(builtIn, false, SHORT_NAMES[builtIn.kind]?.split(' '));
  for (const { variants } of templates.values()) {
    const { manifest } = variants[0];
    add({ group: groupOf(manifest.apiVersion), kind: manifest.kind }, true);
    const defined = definedKind(manifest);
    const names = [
      stringAt(manifest, 'spec', 'names', 'plural'),
      valueAt(manifest, 'spec', 'names', 'shortNames'),
    ].flat();
    if (defined)
      add(
        defined,
        false,
        names.filter((name) => typeof name === 'string'),
      );
  }

  const [name = '', ...rest] = word.toLowerCase().split('.');
  const named = [...known.values()].filter(
    ({ names, group }) => names.includes(name) && (rest.length === 0 || rest.join('.') === group),
  );
  const [match, other] = named.some(({ used }) => used) ? named.filter(({ used }) => used) : named;
  if (!match) {
    const words = [...otherWords, ...[...known.values()].flatMap(({ names }) => names)];
    throw new Error(`The source has no kind called "${word}".${didYouMean(name, words)}`);
  }
  if (other?.used && match.group !== '')
    throw new Error(`"${word}" is in several groups. Write ${name}.${match.group} or ${name}.${other.group}.`);
  return match;
}
