import { z } from 'zod';
import { parseDuration } from '../../../base/duration.js';
import { didYouMean } from '../../../base/suggest.js';
import { dependsOnProblem } from '../../kubernetes/depends-on.js';
import { ignoreFieldsProblem } from '../../kubernetes/ignored-fields.js';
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
  [ANNOTATIONS.move, ['Now']],
  [ANNOTATIONS.cron, ['Fleet']],
  [ANNOTATIONS.substitute, ['true', 'false']],
  [ANNOTATIONS.images, ['All']],
  [ANNOTATIONS.recreate, ['true', 'false']],
  [ANNOTATIONS.restartOnChange, ['true', 'false']],
]);

const durationProblem = (value: string): string | undefined =>
  (parseDuration(value) ?? 0) < 1000 ? 'must be a duration of at least a second, such as 30s or 5m.' : undefined;

/** For each annotation with a free-form value, a function that says what is wrong with a value, if anything. */
const VALUE_CHECKS = new Map<string, (value: string) => string | undefined>([
  [ANNOTATIONS.heartbeat, durationProblem],
  [ANNOTATIONS.startWithin, durationProblem],
  [
    ANNOTATIONS.timeZone,
    (value) => (timeZone.safeParse(value).success ? undefined : 'must be a time zone such as Europe/Oslo.'),
  ],
  [
    ANNOTATIONS.agentKeys,
    (value) =>
      parseAgentKeys(value) ? undefined : 'must list public keys of the form "ssh-ed25519 AAAA…", one a line.',
  ],
  [ANNOTATIONS.stateRepo, stateRepoProblem],
  [ANNOTATIONS.ignoreFields, ignoreFieldsProblem],
  [ANNOTATIONS.dependsOn, dependsOnProblem],
  [
    ANNOTATIONS.run,
    (value) =>
      value === '' || value.length > 253 ? 'must be 1 to 253 characters, such as a date or a version.' : undefined,
  ],
]);

const KNOWN: readonly string[] = Object.values(ANNOTATIONS);

function annotationProblem(key: string, value: string): string | undefined {
  const choices = CHOICES.get(key);
  if (choices && !choices.includes(value)) return `must be ${choices.join(' or ')}.${didYouMean(value, choices)}`;
  if (KNOWN.includes(key)) return VALUE_CHECKS.get(key)?.(value);
  // An unknown gitmada.io/ key is an error only if it looks like a typo, because an object exported from a cluster may
  // carry other keys that the agent wrote.
  const hint = key.startsWith('gitmada.io/') ? didYouMean(key, KNOWN) : '';
  return hint ? `is not a known annotation.${hint}` : undefined;
}

export const annotations = annotationMap.check(
  rule((map, reject) => {
    for (const [key, value] of Object.entries(map)) {
      const problem = annotationProblem(key, value);
      if (problem) reject([key], problem, 'InvalidAnnotation');
    }
  }),
);

/**
 * The schema of `metadata`. It accepts and drops the fields that an API server sets, so that the output of `kubectl get
 * -o yaml` can be committed as it is.
 */
export function metadata(name: z.ZodString): z.ZodType<Metadata> {
  return fields({
    name: name.optional().describe("The object's name. Required."),
    namespace: dnsLabel.optional().describe('For a namespaced kind, the namespace. Defaults to `default`.'),
    labels: labels.optional().describe('Labels, which selectors match.'),
    annotations: annotations.optional().describe('Annotations. Those that gitmada reads are validated.'),
    finalizers: z.array(z.string()).optional().describe('Has no effect.'),
    generateName: ignored.describe('Cannot stand in for `name`.'),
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
        // An exported object can have both name and generateName. That is fine, since the name identifies it.
        if (meta.name !== undefined) return;
        if (meta.generateName === undefined) reject(['name'], 'is required. Add it.', 'MissingField');
        else reject(['generateName'], 'gives no name to track the object by. Set metadata.name.', 'GenerateName');
      }),
    )
    .transform(({ name = '', namespace, labels, annotations }) => ({ name, namespace, labels, annotations }))
    .meta({ title: 'Metadata', description: "The object's name, namespace, labels and annotations." });
}

/** The top-level fields, besides `metadata` and `spec`, of each kind that configures a fleet. */
export const envelope = { apiVersion: ignored, kind: ignored, status: ignored };
