import { z } from 'zod';
import { parseDuration } from '../../../base/duration.js';
import { didYouMean } from '../../../base/suggest.js';
import { ANNOTATIONS } from '../../kubernetes/well-known.js';
import { parseAgentKeys, stateRepoProblem } from '../../protocol/cluster-access.js';
import { fields, ignored, rule } from './check.js';
import { annotationMap, dnsLabel, labels } from './names.js';
import { timeZone } from './times.js';

export interface Metadata {
  readonly name: string;
  readonly namespace?: string;
  readonly labels?: Record<string, string>;
  readonly annotations?: Record<string, string>;
}

const CHOICES = new Map<string, readonly string[]>([
  [ANNOTATIONS.cascade, ['Background', 'Foreground', 'Orphan']],
  [ANNOTATIONS.conflictResolution, ['overwrite', 'abort']],
  [ANNOTATIONS.jobScope, ['EveryCluster']],
  [ANNOTATIONS.jobHandover, ['Drain', 'Restart', 'Force']],
  [ANNOTATIONS.cron, ['Fleet']],
  [ANNOTATIONS.substitute, ['true', 'false']],
  [ANNOTATIONS.images, ['All']],
]);

const DURATIONS: readonly string[] = [ANNOTATIONS.heartbeat, ANNOTATIONS.startWithin];
const IMPLEMENTED: readonly string[] = Object.values(ANNOTATIONS);

export const annotations = annotationMap.check(
  rule((map, reject) => {
    for (const [key, value] of Object.entries(map)) {
      const choices = CHOICES.get(key);
      if (choices && !choices.includes(value)) {
        reject([key], `must be ${choices.join(' or ')}.${didYouMean(value, choices)}`, 'InvalidAnnotation');
      } else if (DURATIONS.includes(key) && (parseDuration(value) ?? 0) < 1000) {
        reject([key], 'must be a duration of at least a second, such as 30s or 5m.', 'InvalidAnnotation');
      } else if (key === ANNOTATIONS.timeZone && !timeZone.safeParse(value).success) {
        reject([key], 'must be a time zone such as Europe/Oslo.', 'InvalidAnnotation');
      } else if (key === ANNOTATIONS.agentKeys && !parseAgentKeys(value)) {
        reject([key], 'must list public keys of the form "ssh-ed25519 AAAA…", one a line.', 'InvalidAnnotation');
      } else if (key === ANNOTATIONS.stateRepo && stateRepoProblem(value)) {
        reject([key], stateRepoProblem(value) ?? '', 'InvalidAnnotation');
      } else if (key === ANNOTATIONS.run && (value === '' || value.length > 253)) {
        reject([key], 'must be 1 to 253 characters, such as a date or a version.', 'InvalidAnnotation');
      } else if (key.startsWith('gitmada.io/') && !IMPLEMENTED.includes(key)) {
        const hint = didYouMean(key, IMPLEMENTED);
        if (hint) reject([key], `is not a known annotation.${hint}`, 'InvalidAnnotation');
      }
    }
  }),
);

/** Object metadata, with the fields that a server adds to an export. */
export function metadata(name: z.ZodString): z.ZodType<Metadata> {
  return fields({
    name: name.optional(),
    namespace: dnsLabel.optional(),
    labels: labels.optional(),
    annotations: annotations.optional(),
    finalizers: z.array(z.string()).optional(),
    generateName: ignored,
    creationTimestamp: ignored,
    deletionGracePeriodSeconds: ignored,
    deletionTimestamp: ignored,
    generation: ignored,
    managedFields: ignored,
    ownerReferences: ignored,
    resourceVersion: ignored,
    selfLink: ignored,
    uid: ignored,
  })
    .check(
      rule((meta, reject) => {
        // An export of a generated object has both, and there the name counts.
        if (meta.name !== undefined) return;
        if (meta.generateName === undefined) reject(['name'], 'is required. Add it.', 'MissingField');
        else reject(['generateName'], 'gives no name to track the object by. Set metadata.name.', 'GenerateName');
      }),
    )
    .transform(({ name = '', namespace, labels, annotations }) => ({ name, namespace, labels, annotations }));
}

/** The top-level fields of each of our kinds and Karmada's, beside `metadata` and `spec`. */
export const envelope = { apiVersion: ignored, kind: ignored, status: ignored };
