import { z } from 'zod';
import { canonicalJson, digest } from '../../../base/json.js';
import type { WorkloadRebalancer } from '../source.js';
import { fields } from './check.js';
import { envelope, metadata } from './metadata.js';
import { apiVersion, dnsLabel, dnsSubdomain, kind, objectName } from './names.js';

export const rebalancerSchema: z.ZodType<Omit<WorkloadRebalancer, 'location'>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: fields({
    workloads: z
      .array(
        fields({
          apiVersion: apiVersion.describe("The workload's API group and version."),
          kind: kind.describe("The workload's kind."),
          namespace: dnsLabel.optional().describe("The workload's namespace, if it has one."),
          name: objectName.describe("The workload's name."),
        }),
      )
      .min(1)
      .describe('The workloads to schedule from scratch.'),
    ttlSecondsAfterFinished: z
      .int()
      .min(0)
      .optional()
      .describe('Has no effect. The hub deletes nothing from the source.'),
  }).describe('The workloads to rebalance.'),
})
  .transform(({ metadata: { name, annotations = {} }, spec: { workloads } }) => ({
    name,
    workloads,
    digest: digest(['WorkloadRebalancer', name, annotations, workloads.map((each) => canonicalJson(each)).sort()]),
  }))
  .describe('Schedules workloads from scratch, once for each combination of name, annotations and workloads.');
