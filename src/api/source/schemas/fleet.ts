import { z } from 'zod';
import { stateRepoProblem } from '../../protocol/cluster-access.js';
import { DEFAULT_FLEET_SETTINGS, type FleetSettings } from '../source.js';
import { sourcePath } from './chart.js';
import { type Locate, type Unlocated, fields, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { dnsSubdomain } from './names.js';
import { clusterAffinity } from './selectors.js';
import { duration } from './times.js';

const { deletionBudget } = DEFAULT_FLEET_SETTINGS;

const spec = fields({
  deletionBudget: fields({
    percent: z.number().min(0).max(100).default(deletionBudget.percent),
    minimum: z.int().min(0).default(deletionBudget.minimum),
  }).default(deletionBudget),
  pushesPerMinute: z
    .number()
    .refine((rate) => rate > 0, 'must be more than 0.')
    .optional(),
  rememberJobsFor: duration.optional(),
  evictionsPerMinute: z.int().min(1).optional(),
  moveGracePeriod: duration.optional(),
  stateRepo: z
    .string()
    .check(
      rule((url, reject) => {
        const fault = stateRepoProblem(url);
        if (fault) reject([], fault);
      }),
    )
    .optional(),
  sources: z
    .array(fields({ path: sourcePath, targetCluster: clusterAffinity.optional() }))
    .min(1)
    .optional(),
}).transform(({ rememberJobsFor, moveGracePeriod, ...kept }) => ({
  ...kept,
  rememberJobsMs: rememberJobsFor,
  moveGraceMs: moveGracePeriod,
}));

export const fleetSchema: z.ZodType<Unlocated<{ settings: FleetSettings }>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: spec.optional(),
}).transform(({ spec }) => (locate: Locate) => {
  const sources = spec?.sources?.map((root, index) => ({ ...root, location: locate(['spec', 'sources', index]) }));
  return { settings: spec ? { ...spec, sources } : DEFAULT_FLEET_SETTINGS };
});
