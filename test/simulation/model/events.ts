import type { ResourceKey } from '../../../src/api/kubernetes/identity.js';
import type { KubeApi, LiveObject } from '../../../src/kube/api.js';

/** The options of a DELETE. All are optional here, since clients other than gitmada may omit any. */
export type DeleteOptions = Partial<Parameters<KubeApi['delete']>[1]> & { readonly gracePeriodSeconds?: number };

/** The actor and verb of a write. The model's own controllers act as `system:NAME`. */
export interface Cause {
  readonly actor: string;
  readonly verb: 'create' | 'apply' | 'patch' | 'update' | 'delete';
  readonly subresource?: 'status';
  readonly deletion?: DeleteOptions;
}

/**
 * A write that was carried out, which excludes dry runs. `after` is the same object as `before` if nothing changed. It
 * is undefined if the object is gone, after a delete or a patch that drops the last finalizer.
 */
export interface Write extends Cause {
  readonly key: ResourceKey;
  readonly before: LiveObject | undefined;
  readonly after: LiveObject | undefined;
}

/** A container's start or end. A pod that starts has a `Started` event, and then at most one other. */
export interface PodEvent {
  readonly event: 'Started' | 'Succeeded' | 'Failed' | 'Killed';
  /** The pod's labels name its Job and the Job's UID. A pod of an Indexed Job has its index in an annotation. */
  readonly pod: LiveObject;
}

/** One step that a controller could take now. Run later, it acts on the state at that time, and may do nothing. */
export interface Transition {
  readonly controller: 'garbage' | 'namespace' | 'definition' | 'deployment' | 'job' | 'ttl' | 'scheduler' | 'kubelet';
  /** The object that the step acts on. */
  readonly key: ResourceKey;
  run(): void;
}
