// The annotations that put objects in order: gitmada's own, and those of cli-utils and Argo CD.
import type { Manifest } from './identity.js';

export const CLI_UTILS_DEPENDS_ON = 'config.kubernetes.io/depends-on';
export const SYNC_WAVE = 'argocd.argoproj.io/sync-wave';

/** One entry of a depends-on annotation, before it is looked up in the source. */
export interface DependencyName {
  /** Any word that `gitmada get` takes for a kind, such as `Chart`, `deploy` or `certificates.cert-manager.io`. */
  readonly kind: string;
  /** Absent means the namespace of the annotated object, or none if the kind is cluster-scoped. */
  readonly namespace?: string;
  readonly name: string;
}

/** The entries of either depends-on annotation. A long list can be written one entry to a line. */
export function splitDependencies(text: string): string[] {
  return text
    .split(/[,\n]/)
    .map((entry) => entry.trim())
    .filter(Boolean);
}

/** Reads `KIND/NAME` or `NAMESPACE/KIND/NAME`. Undefined if the entry is neither. */
export function parseDependency(entry: string): DependencyName | undefined {
  const [, namespace, kind, name] = /^(?:([a-z0-9-]+)\/)?([A-Za-z][A-Za-z0-9.-]*)\/([^\s/]+)$/.exec(entry) ?? [];
  if (kind === undefined || name === undefined) return undefined;
  return namespace === undefined ? { kind, name } : { kind, namespace, name };
}

/** The value of `gitmada.io/depends-on` that lists these. */
export function formatDependencies(names: readonly DependencyName[]): string {
  return names.map(({ kind, namespace, name }) => `${namespace ? `${namespace}/` : ''}${kind}/${name}`).join(', ');
}

const MAX_DEPENDENCIES = 1000;

/** What is wrong with a value of `gitmada.io/depends-on`, if anything. An empty value lists nothing. */
export function dependsOnProblem(text: string): string | undefined {
  const entries = splitDependencies(text);
  if (entries.length > MAX_DEPENDENCIES)
    return `lists more than ${MAX_DEPENDENCIES} objects. Name their Chart instead.`;
  const wrong = entries.find((entry) => !parseDependency(entry));
  if (wrong === undefined) return undefined;
  return `must list KIND/NAME or NAMESPACE/KIND/NAME, separated by commas, such as "Job/migrate, ops/Chart/operator". "${wrong.slice(0, 100)}" is neither.`;
}

/** The object's Argo CD sync wave. As in Argo CD, a value that is not an integer counts as absent. */
export function syncWaveOf({ metadata }: Manifest): number | undefined {
  const text = metadata.annotations?.[SYNC_WAVE];
  return text !== undefined && /^[+-]?\d{1,15}$/.test(text) ? Number(text) : undefined;
}
