import type { Manifest } from './identity.js';

type Marked = Pick<Manifest, 'metadata'>;

/** A label or annotation key, and a value to look for. An object may list several values, separated by commas. */
export interface Mark {
  readonly key: string;
  readonly value: string;
}

const SYNC_OPTIONS = 'argocd.argoproj.io/sync-options';

/**
 * The marks that tell Argo CD, Flux, Helm, cli-utils and kapp never to delete an object. gitmada honours all of them.
 */
const KEEP_MARKS: readonly Mark[] = [
  { key: SYNC_OPTIONS, value: 'Prune=false' },
  { key: SYNC_OPTIONS, value: 'Delete=false' },
  { key: 'kustomize.toolkit.fluxcd.io/prune', value: 'disabled' },
  { key: 'kustomize.toolkit.fluxcd.io/reconcile', value: 'disabled' },
  { key: 'kustomize.toolkit.fluxcd.io/ssa', value: 'Ignore' },
  { key: 'helm.sh/resource-policy', value: 'keep' },
  { key: 'cli-utils.sigs.k8s.io/on-remove', value: 'keep' },
  { key: 'client.lifecycle.config.k8s.io/deletion', value: 'detach' },
  { key: 'kapp.k14s.io/delete-strategy', value: 'orphan' },
];

const CONFIRM_MARKS: readonly Mark[] = [
  { key: SYNC_OPTIONS, value: 'Prune=confirm' },
  { key: SYNC_OPTIONS, value: 'Delete=confirm' },
];

/**
 * Flux and Helm ignore letter case, and Flux also reads labels. Every mark is matched that loosely, because a false
 * match only keeps an object that could have been deleted.
 */
function has({ metadata: { labels, annotations } }: Marked, { key, value }: Mark): boolean {
  const says = (text: unknown): boolean =>
    typeof text === 'string' && text.split(',').some((item) => item.trim().toLowerCase() === value.toLowerCase());
  return says(annotations?.[key]) || says(labels?.[key]);
}

/**
 * A CronJob's Jobs inherit the annotations of its jobTemplate. Marks on those Jobs are ignored, or old Jobs would never
 * be cleaned up.
 */
const isFromCronJob = ({ metadata }: Marked): boolean =>
  metadata.annotations?.['batch.kubernetes.io/cronjob-scheduled-timestamp'] !== undefined;

/** The label or annotation, if any, that asks for the object to be left running instead of deleted. */
export function keepMarkOf(object: Marked): Mark | undefined {
  return /* mutant: ignore-keep-marks */ isFromCronJob(object)
    ? undefined
    : KEEP_MARKS.find((mark) => has(object, mark));
}

/** The label or annotation, if any, that asks for a person to approve the object's deletion. */
export function confirmMarkOf(object: Marked): Mark | undefined {
  return isFromCronJob(object) ? undefined : CONFIRM_MARKS.find((mark) => has(object, mark));
}

export const describeMark = ({ key, value }: Mark): string => `${key}: ${value}`;

/** The keys of the object's labels and annotations that forbid its deletion or ask for an approval. */
export function markKeysOf(object: Marked): string[] {
  return [...KEEP_MARKS, ...CONFIRM_MARKS].filter((mark) => has(object, mark)).map(({ key }) => key);
}

export function withoutMarks(manifest: Manifest): Manifest {
  const keys = markKeysOf(manifest);
  if (keys.length === 0) return manifest;
  const metadata = { ...manifest.metadata };
  for (const field of ['labels', 'annotations'] as const) {
    const rest = Object.entries(metadata[field] ?? {}).filter(([key]) => !keys.includes(key));
    if (rest.length > 0) metadata[field] = Object.fromEntries(rest);
    else delete metadata[field];
  }
  return { ...manifest, metadata };
}
