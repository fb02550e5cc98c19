import { keyOfManifest } from '../../../../src/api/kubernetes/identity.js';
import type { LiveObject } from '../../../../src/kube/api.js';
import type { Transition } from '../events.js';

export type Step = (() => unknown) | undefined;

export interface Controller {
  readonly name: Transition['controller'];
  /** The objects that this controller reconciles. */
  subjects(): Iterable<LiveObject>;
  /** The controller's next step for one object. Planning has no side effects. */
  plan(object: any): Step;
}

export function transitionsOf(controller: Controller): Transition[] {
  const transitions: Transition[] = [];
  for (const object of controller.subjects()) {
    if (!controller.plan(object)) continue;
    const run = () => {
      const current = [...controller.subjects()].find(({ metadata }) => metadata.uid === object.metadata.uid);
      if (current) controller.plan(current)?.();
    };
    transitions.push({ controller: controller.name, key: keyOfManifest(object), run });
  }
  return transitions;
}

export const ownersOf = (object: LiveObject): any[] => (object.metadata.ownerReferences as any[]) ?? [];
export const isOwnedBy = (object: LiveObject, owner: LiveObject) =>
  ownersOf(object).some(({ uid }) => uid === owner.metadata.uid);
export const isTerminating = (object: LiveObject) => object.metadata.deletionTimestamp !== undefined;
export const hasFinalizer = (object: LiveObject, name: string) => object.metadata.finalizers?.includes(name) ?? false;

/** A patch that drops one finalizer. */
export const without = (object: LiveObject, name: string) => ({
  metadata: { finalizers: object.metadata.finalizers?.filter((other) => other !== name) },
});
