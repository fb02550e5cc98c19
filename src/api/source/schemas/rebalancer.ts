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
    workloads: z.array(fields({ apiVersion, kind, namespace: dnsLabel.optional(), name: objectName })).min(1),
    // Nothing is ever deleted from the source, and a rebalancer that has acted does no more.
    ttlSecondsAfterFinished: z.int().min(0).optional(),
  }),
}).transform(({ metadata: { name, annotations = {} }, spec: { workloads } }) => ({
  name,
  workloads,
  digest: digest(['WorkloadRebalancer', name, annotations, workloads.map((each) => canonicalJson(each)).sort()]),
}));
