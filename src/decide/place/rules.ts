import type { ResourceKey, ResourceRef } from '../../api/kubernetes/identity.js';
import type { PolicyIndex } from '../../scheduler/claim.js';
import type { PassContext } from '../model/context.js';
import type { ClaimedTemplate } from './claims.js';
import type { CoScheduledGroup } from './co-scheduling.js';
import type { Evictor } from './evictor.js';
import { type Lifecycle, STANDARD_LIFECYCLE } from './lifecycle.js';

/** What the features contribute to placement. pipeline.ts fills this in. */
export interface PlacementRules {
  readonly policies: PolicyIndex;
  /** A resource follows the first lifecycle that handles its kind, or else `STANDARD_LIFECYCLE`. */
  readonly lifecycles: readonly Lifecycle[];
  readonly evictor: Evictor;
  /** Finds the templates that must go to the same clusters. Returns the group of each template that is in one. */
  readonly coScheduledGroups: (
    queue: readonly ClaimedTemplate[],
    context: PassContext,
  ) => ReadonlyMap<ResourceKey, CoScheduledGroup>;
}

export function lifecycleOf(resource: ResourceRef, { lifecycles }: Pick<PlacementRules, 'lifecycles'>): Lifecycle {
  return lifecycles.find(({ handles }) => handles(resource)) ?? STANDARD_LIFECYCLE;
}
