import type { ResourceKey } from '../../../src/api/kubernetes/identity.js';
import type { KubeApi, LiveObject } from '../../../src/kube/api.js';

/** A request to delete, as anyone but gitmada may word it. */
export type DeleteOptions = Partial<Parameters<KubeApi['delete']>[1]> & { readonly gracePeriodSeconds?: number };

/** Who writes, and how. The model's own controllers are `system:` and their name. */
export interface Cause {
  readonly actor: string;
  readonly verb: 'create' | 'apply' | 'patch' | 'update' | 'delete';
  readonly subresource?: 'status';
  readonly deletion?: DeleteOptions;
}

/**
 * A request that was carried out, but for a dry run. `after` is `before` itself if it changed nothing, and undefined if
 * the object is gone, which a patch that drops the last finalizer also brings about.
 */
export interface Write extends Cause {
  readonly key: ResourceKey;
  readonly before: LiveObject | undefined;
  readonly after: LiveObject | undefined;
}

/** What really ran. A pod that starts has `Started`, then at most one other event. */
export interface PodEvent {
  readonly event: 'Started' | 'Succeeded' | 'Failed' | 'Killed';
  /** Its labels name the Job and the Job's UID. If Indexed, an annotation has its index. */
  readonly pod: LiveObject;
}

/** One step that a controller could take now. If it is run later, it does what is called for then, or nothing. */
export interface Transition {
  readonly controller: 'garbage' | 'namespace' | 'definition' | 'deployment' | 'job' | 'ttl' | 'scheduler' | 'kubelet';
  /** The object that it is about. */
  readonly key: ResourceKey;
  run(): void;
}
