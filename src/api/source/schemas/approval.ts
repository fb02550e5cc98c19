import { z } from 'zod';
import type { DeletionApproval } from '../source.js';
import { fields, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { apiVersion, clusterNameSchema, dnsLabel, dnsSubdomain, kind, objectName } from './names.js';

const spec = fields({
  resources: z
    .array(
      fields({
        apiVersion: apiVersion.describe("The resource's API group and version."),
        kind: kind.describe("The resource's kind."),
        namespace: dnsLabel.optional().describe("The resource's namespace, if it has one."),
        name: objectName.describe("The resource's name."),
      }),
    )
    .optional()
    .describe('Resources whose pending deletions are approved, on every cluster.'),
  clusters: z.array(clusterNameSchema).optional().describe('Clusters on which every pending deletion is approved.'),
  keepWorkloads: z
    .boolean()
    .optional()
    .describe('For listed clusters that have left the source: orphan their objects instead of deleting them.'),
  forget: z
    .boolean()
    .optional()
    .describe(
      'For listed clusters that have left the source: drop them at once, without waiting for their agents. Nothing is deleted.',
    ),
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
  spec: spec.describe('The deletions to approve. List resources, clusters or both.'),
})
  .transform(({ metadata: { name }, spec }) => ({ name, spec }))
  .describe('Approves the deletions that are pending when the hub first sees this object. Each entry works once.');
