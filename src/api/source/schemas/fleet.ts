import { z } from 'zod';
import { gatewayProblem, stateRepoProblem } from '../../protocol/cluster-access.js';
import { DEFAULT_FLEET_SETTINGS, type FleetSettings } from '../source.js';
import { sourcePath } from './chart.js';
import { type Locate, type Unlocated, fields, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { dnsSubdomain } from './names.js';
import { clusterAffinity } from './selectors.js';
import { duration } from './times.js';

const { deletionBudget } = DEFAULT_FLEET_SETTINGS;

const address = (problemWith: (url: string) => string | undefined): z.ZodString =>
  z.string().check(
    rule((url, reject) => {
      const problem = problemWith(url);
      if (problem) reject([], problem);
    }),
  );

const spec = fields({
  deletionBudget: fields({
    percent: z
      .number()
      .min(0)
      .max(100)
      .default(deletionBudget.percent)
      .describe("The share of a cluster's resources that one decision may delete without approval."),
    minimum: z
      .int()
      .min(0)
      .default(deletionBudget.minimum)
      .describe('Fewer deletions than this are always within the budget.'),
  })
    .default(deletionBudget)
    .describe('Deletions on a cluster need approval if one decision reaches both thresholds.'),
  pushesPerMinute: z
    .number()
    .refine((rate) => rate > 0, 'must be more than 0.')
    .optional()
    .describe(
      'How many pushes a minute each repository can take. Heartbeats use at most half. Defaults to 6 on github.com and 120 elsewhere.',
    ),
  rememberJobsFor: duration
    .optional()
    .describe(
      'How long the run of a removed Job is remembered, such as `30d`. A Job that returns later runs again. Defaults to forever.',
    ),
  evictionsPerMinute: z
    .int()
    .min(1)
    .optional()
    .describe('How many resources may be evicted in a minute, for any cause. Defaults to 30.'),
  moveGracePeriod: duration
    .optional()
    .describe('How long old replicas wait for their replacements to become healthy. Defaults to `10m`.'),
  gateway: address(gatewayProblem)
    .optional()
    .describe(
      "The public URL of the hub's gateway. It is the state repository of every Cluster that names no other, in place of `stateRepo`.",
    ),
  stateRepo: address(stateRepoProblem)
    .optional()
    .describe(
      'The URL of a separate repository for work, status and heartbeat refs. Defaults to the source repository.',
    ),
  sources: z
    .array(
      fields({
        path: sourcePath.describe(
          'A kustomization, or a folder of files and kustomizations, relative to the top of the source.',
        ),
        targetCluster: clusterAffinity.optional().describe('The clusters that these objects are for. Defaults to all.'),
      }),
    )
    .min(1)
    .optional()
    .describe(
      'The kustomizations and folders to build, and their clusters. Defaults to every kustomization that no other one includes.',
    ),
}).transform(({ rememberJobsFor, moveGracePeriod, ...kept }) => ({
  ...kept,
  rememberJobsMs: rememberJobsFor,
  moveGraceMs: moveGracePeriod,
}));

export const fleetSchema: z.ZodType<Unlocated<{ settings: FleetSettings }>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: spec.optional().describe("The fleet's settings."),
})
  .transform(({ spec }) => (locate: Locate) => {
    const sources = spec?.sources?.map((root, index) => ({ ...root, location: locate(['spec', 'sources', index]) }));
    return { settings: spec ? { ...spec, sources } : DEFAULT_FLEET_SETTINGS };
  })
  .describe('Settings for the whole fleet. A source has at most one, and needs none.');
