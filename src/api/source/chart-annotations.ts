// The annotations that a Chart passes on to the objects that it renders, so that nobody has to fork a chart for one.
import { type Manifest, groupKindOf } from '../kubernetes/identity.js';
import { splitPointers } from '../kubernetes/ignored-fields.js';
import { NEVER_RECREATED } from '../kubernetes/recreation.js';
import { ANNOTATIONS } from '../kubernetes/well-known.js';

interface PassedAnnotation {
  /** The value for an object that the chart itself has annotated too. */
  readonly merge: (own: string, passed: string) => string;
  /** Kinds that do not get the annotation, because it means nothing for them. */
  readonly notFor?: readonly string[];
}

const union = (own: string, passed: string): string => [...new Set([own, passed].flatMap(splitPointers))].join(', ');

const PASSED_ANNOTATIONS = new Map<string, PassedAnnotation>([
  [ANNOTATIONS.ignoreFields, { merge: union }],
  [ANNOTATIONS.recreate, { merge: (own) => own, notFor: [...NEVER_RECREATED.keys()] }],
]);

export const isPassedAnnotation = (key: string): boolean => PASSED_ANNOTATIONS.has(key);

/** Those of a Chart's annotations that it passes on. Undefined if there are none. */
export function passedAnnotationsOf(annotations: Record<string, string> = {}): Record<string, string> | undefined {
  const passed = Object.entries(annotations).filter(([key]) => isPassedAnnotation(key));
  return passed.length > 0 ? Object.fromEntries(passed) : undefined;
}

/** The annotations to set on one rendered object. */
export function annotationsPassedTo(manifest: Manifest, passed: Record<string, string> = {}): Record<string, string> {
  const entries = Object.entries(passed).flatMap(([key, value]) => {
    const row = PASSED_ANNOTATIONS.get(key);
    if (!row || row.notFor?.includes(groupKindOf(manifest))) return [];
    const own = manifest.metadata.annotations?.[key];
    return [[key, own === undefined ? value : row.merge(own, value)] as const];
  });
  return Object.fromEntries(entries);
}
