// Helm applies a release's objects one after another, so a chart may define an object more than once.
import { type Manifest, groupKindOf, keyOf, refOf } from '../../api/kubernetes/identity.js';
import type { SourceLocation } from '../../api/diagnostics.js';
import { type HookEvent, isTemporaryHook } from '../../api/source/chart.js';
import { groupBy } from '../../base/collections.js';
import { sameJson } from '../../base/json.js';
import { builtInScope } from '../../kinds/scope.js';

/** One object of Helm's output. */
export interface Definition {
  readonly manifest: Manifest;
  readonly location: SourceLocation;
  /** Empty unless the object is a hook. */
  readonly events: readonly HookEvent[];
  readonly weight: number;
  readonly isInCrds: boolean;
}

export const isHookJob = ({ manifest, events }: Definition): boolean =>
  events.length > 0 && groupKindOf(manifest) === 'Job.batch';

/** The definitions of each object, in Helm's order. */
export function byObject(definitions: readonly Definition[], namespace: string): Definition[][] {
  const keyOfDefinition = ({ manifest }: Definition): string =>
    keyOf({
      ...refOf(manifest),
      namespace: builtInScope(manifest) === 'Cluster' ? undefined : (manifest.metadata.namespace ?? namespace),
    });
  return [...groupBy(definitions, keyOfDefinition).values()];
}

/**
 * The definition that stays in the cluster. As with Helm it is the last one. But one in `templates/` beats one in
 * `crds/`, which beats a hook, which beats a hook that is deleted after use.
 */
export function winnerOf(alike: readonly Definition[]): Definition | undefined {
  const rank = ({ manifest, events, isInCrds }: Definition): number =>
    events.length > 0 ? Number(!isTemporaryHook(manifest)) : isInCrds ? 2 : 3;
  return alike.toSorted((a, b) => rank(a) - rank(b)).at(-1);
}

/**
 * Helm runs every hook Job, even two with one name or `generateName`. Those that would run for the same event are
 * numbered, and an exact copy is dropped.
 */
export function distinctJobs(alike: readonly Definition[]): Definition[] {
  return alike.flatMap((job, index) => {
    const later = alike.slice(index + 1).filter(({ events }) => events.some((event) => job.events.includes(event)));
    if (later.length === 0) return job;
    if (later.some(({ manifest }) => sameJson(manifest, job.manifest))) return [];
    const metadata = { ...job.manifest.metadata, name: `${job.manifest.metadata.name}-${index + 1}` };
    return { ...job, manifest: { ...job.manifest, metadata } };
  });
}
