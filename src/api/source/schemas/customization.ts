import { z } from 'zod';
import type { SourceLocation } from '../../diagnostics.js';
import { type InterpreterOperation, OPERATIONS } from '../rules.js';
import type { Source } from '../source.js';
import { fields, type Unlocated } from './check.js';
import { envelope, metadata } from './metadata.js';
import { apiVersion, dnsSubdomain, kind } from './names.js';

/** A ResourceInterpreterCustomization. */
export interface Customization {
  readonly name: string;
  readonly rules: Source['rules'];
  readonly location: SourceLocation;
}

const OPERATION_DESCRIPTIONS: Record<InterpreterOperation, string> = {
  replicaResource:
    '`GetReplicas(obj)` returns the count, and `{resourceRequest, nodeClaim}` or nil. Runs in the hub. Dividing the count without a `replicaRevision` is an error.',
  componentResource:
    '`GetComponents(obj)` returns a list of `{name, replicas, replicaRequirements}`, or nil. Runs in the hub, and wins over `GetReplicas`. Components count as one replica that requests their total, so they are never divided.',
  replicaRevision: '`ReviseReplica(obj, replicas)` returns the object with that count. Runs in the hub.',
  retention: '`Retain(desired, live)` returns the object to apply. Runs in the agent.',
  statusReflection:
    '`ReflectStatus(obj)` returns the status to report. One over 16 KiB is cut down to its conditions. Runs in the agent.',
  statusAggregation:
    '`AggregateStatus(obj, items)` returns the object with its summed `status`. `items` is nil without clusters. Runs wherever status is shown.',
  healthInterpretation: '`InterpretHealth(obj)` returns `true` or `false`. Runs in the agent.',
  dependencyInterpretation:
    '`GetDependencies(obj)` returns a list of `{apiVersion, kind, namespace, name or labelSelector}`. Runs in the hub.',
};

const script = fields({ luaScript: z.string().max(1_000_000).describe('The Lua source that defines the function.') })
  .meta({ title: 'Script', description: 'One Lua script.' })
  .optional();

export const customizationSchema: z.ZodType<Unlocated<Customization>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: fields({
    target: fields({
      apiVersion: apiVersion.describe('The exact API group and version.'),
      kind: kind.describe("The kind's name."),
    }).describe('The kind that the scripts apply to.'),
    customizations: fields(
      Object.fromEntries(
        OPERATIONS.map((operation) => [operation, script.describe(OPERATION_DESCRIPTIONS[operation])]),
      ),
    ).describe('One script for each operation whose built-in rule is replaced.'),
  }).describe('The kind and its scripts.'),
})
  .transform(({ metadata: { name }, spec: { target, customizations } }): Unlocated<Customization> => (locate) => ({
    name,
    rules: OPERATIONS.flatMap((operation) => {
      const script = customizations[operation]?.luaScript;
      if (script === undefined) return [];
      return { ...target, operation, script, location: locate(['spec', 'customizations', operation, 'luaScript']) };
    }),
  }))
  .describe('Lua scripts that teach gitmada how to handle a kind.');
