import { z } from 'zod';
import { valueAt, type JsonObject } from '../../../base/json.js';
import type { Cluster } from '../cluster.js';
import { fields, ignored, repeats, rule, type FieldProblem } from './check.js';
import { envelope, metadata } from './metadata.js';
import { clusterNameSchema, labelKey, labelValue } from './names.js';

const connectionField = ignored.describe('Has no effect, and draws a warning. The hub never connects to a cluster.');

/** The fields with which Karmada's control plane connects to a cluster. */
const HUB_CONNECTION = {
  apiEndpoint: connectionField,
  secretRef: connectionField,
  impersonatorSecretRef: connectionField,
  insecureSkipTLSVerification: connectionField,
  proxyURL: connectionField,
  proxyHeader: connectionField,
};

const taint = fields({
  key: labelKey.describe("The taint's key."),
  value: labelValue.optional().describe("The taint's value."),
  effect: z
    .enum(['NoSchedule', 'NoExecute'])
    .describe('`NoSchedule` keeps new resources out. `NoExecute` also evicts.'),
  timeAdded: z.iso
    .datetime({ offset: true, error: 'must be a time such as 2025-01-31T12:00:00Z.' })
    .optional()
    .describe('The time from which tolerations count. Defaults to when the hub first saw the taint.'),
});

const spec = fields({
  syncMode: z
    .enum(['Pull', 'Push'])
    .optional()
    .describe('Every cluster pulls. `Push` draws a warning and acts as `Pull`.'),
  id: z
    .string()
    .max(128_000)
    .optional()
    .describe('An identifier, which must be unique in the fleet. It is not checked against the cluster.'),
  provider: labelValue
    .optional()
    .describe('The provider, for field selectors, spread constraints and override variables.'),
  region: labelValue.optional().describe('The region, for field selectors, spread constraints and override variables.'),
  zone: labelValue.optional().describe('Deprecated. Use `zones`.'),
  zones: z.array(labelValue).optional().describe('The zones that the cluster spans.'),
  taints: z
    .array(taint)
    .optional()
    .describe('Taints, which keep out the resources whose policy does not tolerate them.'),
  resourceModels: ignored.describe('Has no effect, and draws a warning. Nodes are not grouped by size.'),
  ...HUB_CONNECTION,
})
  .check(
    rule(({ zone, zones = [], taints = [] }, reject) => {
      if (zone !== undefined && zones.length > 0)
        reject(['zone'], 'cannot be combined with zones. Move the value into zones.');
      for (const index of repeats(taints.map(({ key, effect }) => `${key}:${effect}`))) {
        reject(['taints', index], 'repeats the key and effect of an earlier taint. Remove one.');
      }
    }),
  )
  .transform(({ syncMode, id, provider, region, zone, zones, taints }) => {
    return { syncMode, id, provider, region, zones: zone === undefined ? zones : [zone], taints };
  });

export const quantity = z.preprocess(
  (value) => (typeof value === 'number' || typeof value === 'bigint' ? String(value) : value),
  z
    .string()
    .regex(
      /^\+?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d{1,2})?$/,
      'must be a quantity such as 4, 500m or 16Gi.',
    ),
);
const resources = z.record(z.string(), quantity).optional();
const count = z.int().min(0).optional();

const condition = fields({
  type: z.string().describe("The condition's type, such as `Ready`."),
  status: z
    .preprocess(
      // YAML reads an unquoted True or False as a boolean.
      (value) => (value === true ? 'True' : value === false ? 'False' : value),
      z.enum(['True', 'False', 'Unknown']),
    )
    .describe("The condition's state."),
  reason: z.string().optional().describe('A code for the cause of that state.'),
  message: z.string().optional().describe('An explanation for people.'),
  lastTransitionTime: ignored,
  observedGeneration: ignored,
}).transform(({ lastTransitionTime, observedGeneration, ...kept }) => kept);

const apiEnablement = fields({
  groupVersion: z.string().describe('An API group and version, such as `apps/v1`.'),
  resources: z
    .array(
      fields({
        name: z.string().describe("The resource's plural name."),
        kind: z.string().describe("The resource's kind."),
      }),
    )
    .default([])
    .describe('The resources of that group and version.'),
});

const status = fields({
  kubernetesVersion: z.string().optional().describe("The API server's version."),
  conditions: z.array(condition).optional().describe("The cluster's conditions, which ClusterTaintPolicies match."),
  apiEnablements: z
    .array(apiEnablement)
    .optional()
    .describe('The kinds that the API server serves. If this is absent or empty, every kind is assumed.'),
  nodeSummary: fields({
    totalNum: count.describe('The number of nodes.'),
    readyNum: count.describe('The number of Ready nodes.'),
  })
    .optional()
    .describe('Counts of nodes.'),
  resourceSummary: fields({
    allocatable: resources.describe('The sum over the nodes that are Ready and not cordoned.'),
    allocated: resources.describe('The requests and the number of the unfinished pods on those nodes.'),
    allocating: resources.describe('The requests and the number of the pods that have no node yet.'),
    allocatableModelings: ignored,
  })
    .transform(({ allocatableModelings, ...kept }) => kept)
    .optional()
    .describe("The cluster's capacity. Free room is `allocatable` minus `allocated` and `allocating`."),
  remedyActions: ignored,
}).transform(({ remedyActions, ...kept }) => kept);

export const clusterSchema: z.ZodType<Omit<Cluster, 'location'>> = fields({
  ...envelope,
  metadata: metadata(clusterNameSchema),
  spec: spec.optional().describe("The cluster's topology and taints."),
  status: status
    .optional()
    .describe('What the agent reports. Only `render` and `validate` use a status that is written in the file.'),
})
  .transform(({ metadata: { name, labels = {}, annotations = {} }, spec = {}, status }) => {
    return { name, labels, annotations, spec, status };
  })
  .describe(
    'A member of the fleet. Only the name is required. It becomes part of a branch name, so it must be a DNS label of at most 48 characters, and not a Windows device name such as `aux`.',
  );

export function clusterWarnings(cluster: JsonObject): FieldProblem[] {
  const noEffect = (field: string, reason: string): FieldProblem => {
    const message = `spec.${field} has no effect: ${reason}`;
    return { severity: 'warning', code: 'NoEffect', path: ['spec', field], message };
  };
  const isSet = (field: string): boolean => Boolean(valueAt(cluster, 'spec', field));
  return [
    ...(valueAt(cluster, 'spec', 'syncMode') === 'Push'
      ? [noEffect('syncMode', 'every cluster pulls. Run an agent in it, and write Pull in place of Push.')]
      : []),
    ...Object.keys(HUB_CONNECTION)
      .filter(isSet)
      .map((field) => noEffect(field, 'the hub never connects to a cluster. Remove it.')),
    ...(isSet('resourceModels')
      ? [noEffect('resourceModels', 'capacity is summed over the cluster, not by node size. Remove it.')]
      : []),
  ];
}
