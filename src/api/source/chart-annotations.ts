// The annotations that a Chart passes on to the objects that it renders, so that nobody has to fork a chart for one.
import { type Manifest, groupKindOf } from '../kubernetes/identity.js';
import { canApplyTo, parsePointer, splitPointers } from '../kubernetes/ignored-fields.js';
import { NEVER_RECREATED } from '../kubernetes/recreation.js';
import { isRollingKind } from '../kubernetes/restart-on-change.js';
import { ANNOTATIONS } from '../kubernetes/well-known.js';

interface PassedAnnotation {
  /** The value for an object that the chart itself has annotated too. */
  readonly merge: (own: string, passed: string) => string;
  /** The part of the Chart's value that means something for this object. Undefined if no part does. */
  readonly valueFor: (manifest: Manifest, passed: string) => string | undefined;
}

const union = (own: string, passed: string): string => [...new Set([own, passed].flatMap(splitPointers))].join(', ');

/** The hub holds an annotated object back from older agents, so an object gets only the pointers that it can use. */
function pointersFor(manifest: Manifest, passed: string): string | undefined {
  const usable = splitPointers(passed).filter((text) => canApplyTo(manifest, parsePointer(text)));
  return usable.join(', ') || undefined;
}

const unlessNeverRecreated = (manifest: Manifest, passed: string): string | undefined =>
  NEVER_RECREATED.has(groupKindOf(manifest)) ? undefined : passed;

const ifRolling = (manifest: Manifest, passed: string): string | undefined =>
  isRollingKind(manifest) ? passed : undefined;

const PASSED_ANNOTATIONS = new Map<string, PassedAnnotation>([
  [ANNOTATIONS.ignoreFields, { merge: union, valueFor: pointersFor }],
  [ANNOTATIONS.recreate, { merge: (own) => own, valueFor: unlessNeverRecreated }],
  // The hub applies this to each object and hook itself, so that a change to it changes no Work.
  [ANNOTATIONS.dependsOn, { merge: (own) => own, valueFor: () => undefined }],
  [ANNOTATIONS.restartOnChange, { merge: (own) => own, valueFor: ifRolling }],
]);

export const isPassedAnnotation = (key: string): boolean => PASSED_ANNOTATIONS.has(key);

/** Those of a Chart's annotations that it passes on. Undefined if there are none. */
export function passedAnnotationsOf(annotations: Record<string, string> = {}): Record<string, string> | undefined {
  const passed = Object.entries(annotations).filter(([key]) => isPassedAnnotation(key));
  return passed.length > 0 ? Object.fromEntries(passed) : undefined;
}

/** The annotations to set on one rendered object. */
export function annotationsPassedTo(manifest: Manifest, passed: Record<string, string> = {}): Record<string, string> {
  const entries = Object.entries(passed).flatMap(([key, written]) => {
    const row = PASSED_ANNOTATIONS.get(key);
    const value = row?.valueFor(manifest, written);
    if (!row || value === undefined) return [];
    const own = manifest.metadata.annotations?.[key];
    return [[key, own === undefined ? value : row.merge(own, value)] as const];
  });
  return Object.fromEntries(entries);
}
