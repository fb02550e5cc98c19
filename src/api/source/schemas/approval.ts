import { z } from 'zod';
import type { DeletionApproval } from '../source.js';
import { fields, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { apiVersion, clusterNameSchema, dnsLabel, dnsSubdomain, kind, objectName } from './names.js';

const spec = fields({
  resources: z.array(fields({ apiVersion, kind, namespace: dnsLabel.optional(), name: objectName })).optional(),
  clusters: z.array(clusterNameSchema).optional(),
  keepWorkloads: z.boolean().optional(),
  forget: z.boolean().optional(),
}).check(
  rule((approval, reject) => {
    if (approval.clusters?.length) return;
    if (!approval.resources?.length) reject([], 'approves nothing. List resources or clusters.');
    for (const field of ['keepWorkloads', 'forget'] as const) {
      if (approval[field]) reject([field], 'applies to clusters. List them in spec.clusters.');
    }
  }),
);

export const approvalSchema: z.ZodType<Omit<DeletionApproval, 'location'>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec,
}).transform(({ metadata: { name }, spec }) => ({ name, spec }));
