import { z } from 'zod';
import type { Rollout } from '../rollout.js';
import { fields, repeats, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { dnsLabel, dnsSubdomain } from './names.js';
import { clusterAffinity, resourceSelector } from './selectors.js';
import { cronSchedule, duration } from './times.js';

const DEFAULT_PROGRESS_DEADLINE_MS = 600_000;

const stage = fields({
  name: dnsLabel.optional(),
  targetCluster: clusterAffinity.optional(),
  maxUnavailable: z
    .union(
      [z.int().min(1), z.string().regex(/^([1-9]\d?|100)%$/)],
      'must be a number from 1, or a percentage from 1% to 100%.',
    )
    .default('100%'),
  soak: duration.optional(),
  windows: z
    .array(fields({ schedule: cronSchedule, duration: duration.refine((ms) => ms >= 60_000, 'must be at least 1m.') }))
    .optional(),
});

export const rolloutSchema: z.ZodType<Omit<Rollout, 'location'>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: fields({
    resourceSelectors: z.array(resourceSelector).min(1),
    stages: z
      .array(stage)
      .min(1)
      .check(
        rule((stages, reject) => {
          for (const index of repeats(stages.map(({ name }) => name)))
            reject([index, 'name'], 'is that of an earlier stage. Rename it.');
          const open = stages.findIndex(({ targetCluster }) => !targetCluster);
          if (open >= 0 && open < stages.length - 1)
            reject([open], 'has no targetCluster, so it leaves no cluster to the later stages. Add one.');
        }),
      ),
    progressDeadline: duration.optional(),
  }),
}).transform(({ metadata: { name }, spec: { resourceSelectors, stages, progressDeadline } }) => ({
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
}));
