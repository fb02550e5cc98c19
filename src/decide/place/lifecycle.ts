import type { ResourceKey, ResourceRef } from '../../api/kubernetes/identity.js';
import { ClusterSet, restrictGroups } from '../../api/ledger/cluster-set.js';
import type { Assignment, Binding, Claim, ReleasedGroup } from '../../api/ledger/ledger.js';
import type { Template } from '../../api/source/source.js';
import type { ScheduleRequest } from '../../scheduler/schedule.js';
import type { PassContext } from '../model/context.js';
import { type BindingTarget, type ReleaseRules, STANDARD_RELEASE_RULES } from '../model/desired-binding.js';
import type { ResourcePlacement } from '../model/placement.js';
import { withoutSuspensionMarks } from '../model/suspension.js';
import type { DeclaredWait } from '../model/waits.js';
import { withCarriedState } from '../render/carried-state.js';
import { type RenderContext, workOptionsOf } from '../render/context.js';
import { renderWorks } from '../render/rendering.js';

/**
 * How one kind is scheduled, rendered and released. The core asks a resource's lifecycle instead of testing for kinds.
 * A feature starts from `STANDARD_LIFECYCLE`, replaces the parts that differ, and is listed in pipeline.ts.
 */
export interface Lifecycle {
  readonly handles: (resource: ResourceRef) => boolean;
  /** Each cluster gets a Work of its own, even where the manifests are equal. */
  readonly hasWorkPerCluster: boolean;
  /**
   * Whether the template has nothing left to run, like a Job that has finished. It is then not scheduled again,
   * whatever happens to its policy.
   */
  readonly isFinished: (template: Template) => boolean;
  /**
   * Whether the hub runs the template itself, as when it fires a CronJob. The template then needs a policy, but is sent
   * to no cluster.
   */
  readonly runsOnHub: (template: Template) => boolean;
  /** A reason to leave the resource as it is instead of scheduling it. The caller fills in the wait's clusters. */
  readonly obstacleTo: (template: Template, claim: Claim | undefined, context: PassContext) => DeclaredWait | undefined;
  /**
   * Where the resource still runs after a `NoClusterFit` schedule, which assigns it nowhere. The scheduler starts from
   * these assignments, so that the resource stays put once its clusters fit again.
   */
  readonly stillRunning: (binding: Binding | undefined) => readonly Assignment[];
  /** Adjusts the request to the scheduler. `alsoOn` are clusters that run the resource without being assigned it. */
  readonly request: (
    template: Template,
    request: ScheduleRequest,
    context: PassContext,
  ) => { request: ScheduleRequest; alsoOn: ClusterSet };
  /** Turns a schedule into Works. */
  readonly render: (placement: ResourcePlacement, context: PassContext & RenderContext) => ResourcePlacement;
  /** How the gates treat the resource. This is also asked for a resource whose template has left the source. */
  readonly releaseRules: (binding: BindingTarget['binding'], context: PassContext) => ReleaseRules;
}

/** For an object that stays in its clusters until it is removed, such as a Deployment or a ConfigMap. */
export const STANDARD_LIFECYCLE: Lifecycle = {
  handles: () => true,
  hasWorkPerCluster: false,
  isFinished: () => false,
  runsOnHub: () => false,
  obstacleTo: () => undefined,
  stillRunning: (binding) => (binding?.released ?? []).map(({ clusters, replicas }) => ({ clusters, replicas })),
  request: (_template, request) => ({ request, alsoOn: ClusterSet.EMPTY }),
  render(placement, context) {
    const { key, frozen, schedule, claim, evictions } = placement;
    if (frozen.size > 0) return { ...placement, rendered: restrictGroups(releasedWorks(key, context), frozen) };
    const rendered = renderWorks(placement, schedule?.assignments ?? [], workOptionsOf([claim]), context);
    return { ...placement, rendered: withCarriedState(rendered, evictions) };
  },
  releaseRules: () => STANDARD_RELEASE_RULES,
};

/** The Works that a resource's clusters have now, in a form that can be compared with freshly rendered ones. */
export function releasedWorks(key: ResourceKey, { ledger }: PassContext): readonly ReleasedGroup[] {
  return withoutSuspensionMarks(ledger.bindings.get(key)?.released ?? []);
}
