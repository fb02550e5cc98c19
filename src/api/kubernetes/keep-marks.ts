import type { Manifest } from './identity.js';

type Marked = Pick<Manifest, 'metadata'>;

/** A label or annotation, and the one of its comma-separated values that matters. */
export interface Mark {
  readonly key: string;
  readonly value: string;
}

const SYNC_OPTIONS = 'argocd.argoproj.io/sync-options';

/** How Argo CD, Flux, Helm, cli-utils and kapp are told never to delete an object. */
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

/** Flux and Helm ignore case, and Flux reads labels too. Every mark is read that way, since erring here only keeps an object. */
function has({ metadata: { labels, annotations } }: Marked, { key, value }: Mark): boolean {
  const says = (text: unknown): boolean =>
    typeof text === 'string' && text.split(',').some((item) => item.trim().toLowerCase() === value.toLowerCase());
  return says(annotations?.[key]) || says(labels?.[key]);
}

/** The Jobs of a CronJob take their annotations from its template. If they were kept, they would pile up for ever. */
const isFromCronJob = ({ metadata }: Marked): boolean =>
  metadata.annotations?.['batch.kubernetes.io/cronjob-scheduled-timestamp'] !== undefined;

/** The mark that says that this object is to be orphaned and not deleted. */
export function keepMarkOf(object: Marked): Mark | undefined {
  return /* mutant: ignore-keep-marks */ isFromCronJob(object)
    ? undefined
    : KEEP_MARKS.find((mark) => has(object, mark));
}

/** The mark that says that a person must confirm this object's deletion. */
export function confirmMarkOf(object: Marked): Mark | undefined {
  return isFromCronJob(object) ? undefined : CONFIRM_MARKS.find((mark) => has(object, mark));
}

export const describeMark = ({ key, value }: Mark): string => `${key}: ${value}`;

/** The keys of the labels and annotations that keep this object, or ask for a confirmation. */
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
