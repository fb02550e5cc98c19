import { z } from 'zod';
import { valueAt, type JsonObject } from '../../../base/json.js';
import type { Cluster } from '../cluster.js';
import { fields, ignored, repeats, rule, type FieldProblem } from './check.js';
import { envelope, metadata } from './metadata.js';
import { clusterNameSchema, labelKey, labelValue } from './names.js';

const HUB_CONNECTION = {
  apiEndpoint: ignored,
  secretRef: ignored,
  impersonatorSecretRef: ignored,
  insecureSkipTLSVerification: ignored,
  proxyURL: ignored,
  proxyHeader: ignored,
};

const taint = fields({
  key: labelKey,
  value: labelValue.optional(),
  effect: z.enum(['NoSchedule', 'NoExecute']),
  timeAdded: z.iso.datetime({ offset: true, error: 'must be a time such as 2025-01-31T12:00:00Z.' }).optional(),
});

const spec = fields({
  syncMode: z.enum(['Pull', 'Push']).optional(),
  id: z.string().max(128_000).optional(),
  provider: labelValue.optional(),
  region: labelValue.optional(),
  zone: labelValue.optional(),
  zones: z.array(labelValue).optional(),
  taints: z.array(taint).optional(),
  resourceModels: ignored,
  ...HUB_CONNECTION,
})
  .check(
    rule(({ zone, zones = [], taints = [] }, reject) => {
      if (zone !== undefined && zones.length > 0) reject(['zone'], 'cannot be combined with zones. Move it there.');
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
  type: z.string(),
  status: z.preprocess(
    // An unquoted True is a boolean.
    (value) => (value === true ? 'True' : value === false ? 'False' : value),
    z.enum(['True', 'False', 'Unknown']),
  ),
  reason: z.string().optional(),
  message: z.string().optional(),
  lastTransitionTime: ignored,
  observedGeneration: ignored,
}).transform(({ lastTransitionTime, observedGeneration, ...kept }) => kept);

const apiEnablement = fields({
  groupVersion: z.string(),
  resources: z.array(fields({ name: z.string(), kind: z.string() })).default([]),
});

const status = fields({
  kubernetesVersion: z.string().optional(),
  conditions: z.array(condition).optional(),
  apiEnablements: z.array(apiEnablement).optional(),
  nodeSummary: fields({ totalNum: count, readyNum: count }).optional(),
  resourceSummary: fields({
    allocatable: resources,
    allocated: resources,
    allocating: resources,
    allocatableModelings: ignored,
  })
    .transform(({ allocatableModelings, ...kept }) => kept)
    .optional(),
  remedyActions: ignored,
}).transform(({ remedyActions, ...kept }) => kept);

export const clusterSchema: z.ZodType<Omit<Cluster, 'location'>> = fields({
  ...envelope,
  metadata: metadata(clusterNameSchema),
  spec: spec.optional(),
  status: status.optional(),
}).transform(({ metadata: { name, labels = {}, annotations = {} }, spec = {}, status }) => {
  return { name, labels, annotations, spec, status };
});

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
    ...(isSet('resourceModels') ? [noEffect('resourceModels', 'nodes are not graded. Remove it.')] : []),
  ];
}
