import { z } from 'zod';
import type { Rollout } from '../rollout.js';
import { fields, repeats, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { dnsLabel, dnsSubdomain } from './names.js';
import { clusterAffinity, resourceSelector } from './selectors.js';
import { cronSchedule, duration } from './times.js';

const DEFAULT_PROGRESS_DEADLINE_MS = 600_000;

const stage = fields({
  name: dnsLabel.optional().describe("The stage's name. Defaults to its number."),
  targetCluster: clusterAffinity
    .optional()
    .describe(
      "The stage's clusters. A cluster belongs to the first stage that matches it. The last stage can omit this to take all the rest.",
    ),
  maxUnavailable: z
    .union(
      [z.int().min(1), z.string().regex(/^([1-9]\d?|100)%$/)],
      'must be a number from 1, or a percentage from 1% to 100%.',
    )
    .default('100%')
    .describe(
      "How many of the stage's reporting clusters may be updated and not yet healthy. A percentage rounds down, to at least 1.",
    ),
  soak: duration
    .optional()
    .describe(
      'How long the whole stage must be healthy, such as `1h`. An unhealthy cluster restarts this time, but scaling and silence do not. Defaults to no soak.',
    ),
  windows: z
    .array(
      fields({
        schedule: cronSchedule.describe('When the window opens, as a cron schedule.'),
        duration: duration
          .refine((ms) => ms >= 60_000, 'must be at least 1m.')
          .describe('How long the window stays open. At least `1m`.'),
      }),
    )
    .optional()
    .describe(
      'When a cluster may be updated, in the time zone of its `gitmada.io/time-zone` annotation, or UTC. Defaults to always.',
    ),
});

export const rolloutSchema: z.ZodType<Omit<Rollout, 'location'>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: fields({
    resourceSelectors: z
      .array(resourceSelector)
      .min(1)
      .describe(
        'The resources of the release. One that two Rollouts select follows the first by name, with a warning.',
      ),
    stages: z
      .array(stage)
      .min(1)
      .check(
        rule((stages, reject) => {
          for (const index of repeats(stages.map(({ name }) => name)))
            reject([index, 'name'], 'is already the name of an earlier stage. Rename one of them.');
          const open = stages.findIndex(({ targetCluster }) => !targetCluster);
          if (open >= 0 && open < stages.length - 1)
            reject(
              [open],
              'has no targetCluster, so it leaves no cluster to the later stages. Add a targetCluster, or make this the last stage.',
            );
        }),
      )
      .describe('The stages, in order. Clusters that match no stage go last, together.'),
    progressDeadline: duration
      .optional()
      .describe('How long a cluster may be unhealthy on the new revision before the rollout halts. Defaults to `10m`.'),
  }).describe('The resources and their stages.'),
})
  .transform(({ metadata: { name }, spec: { resourceSelectors, stages, progressDeadline } }) => ({
    name,
    resourceSelectors,
    progressDeadlineMs: progressDeadline ?? DEFAULT_PROGRESS_DEADLINE_MS,
    stages: stages.map(({ name: stageName, targetCluster, maxUnavailable, soak = 0, windows = [] }, index) => ({
      name: stageName ?? String(index + 1),
      targetCluster,
      maxUnavailable,
      soakMs: soak,
      windows: windows.map((window) => ({ schedule: window.schedule, durationMs: window.duration })),
    })),
  }))
  .describe('Sends changes to clusters in stages, and halts at the first cluster that is not healthy.');
