import { z } from 'zod';
import { type ResourceKey, keyOf } from '../../../api/kubernetes/identity.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import type { ClusterAffinity } from '../../../api/source/policy.js';
import { stringifyYaml } from '../../../base/yaml/index.js';
import { inRecordFolder, stored } from '../../../state/ledger-storage.js';
import { resourcePath } from '../../../state/paths.js';
import { type LedgerSection, noTimes, sameDigest, sameEntries } from '../../ledger/section.js';
import { storedManifest } from '../../ledger/stored-manifest.js';
import { cachedPerObject } from '../../model/derived.js';
import { linkFiredJobs, recoverCrons } from './recovery.js';
import type { CronState, FiredJob } from './state.js';

declare module '../../../api/ledger/ledger.js' {
  interface Ledger {
    /** The CronJobs that the hub fires, by key. */
    readonly crons: ReadonlyMap<ResourceKey, CronState>;
  }
}

const names = z.array(z.string()).optional();
const requirements = z.array(z.looseObject({ key: z.string(), operator: z.string(), values: names })).optional();
/** This checks only the fields that matching reads, and keeps the others, so that a later release can add some. */
const affinitySchema = z.looseObject({
  clusterNames: names,
  exclude: names,
  labelSelector: z
    .looseObject({ matchLabels: z.record(z.string(), z.string()).optional(), matchExpressions: requirements })
    .optional(),
  fieldSelector: z.looseObject({ matchExpressions: requirements }).optional(),
});

const variantSchema = z.object({
  manifest: storedManifest,
  targetCluster: affinitySchema.transform((value) => value as ClusterAffinity).optional(),
});

const cronSchema: z.ZodType<CronState> = z.object({
  resource: stored.resource,
  since: z.number().optional(),
  lastTick: z.number().optional(),
  skipped: stored.list(stored.skippedPeriod.extend({ state: z.enum(['Unwatched', 'Resumed']).optional() })).optional(),
  lastSuccess: z.number().optional(),
  jobs: z.array(z.object({ tick: z.number(), variants: z.tuple([variantSchema], variantSchema) })),
});

const storedJob = cachedPerObject((job: FiredJob): object => ({
  ...job,
  variants: job.variants.map((variant) => ({ ...variant, manifest: stringifyYaml(variant.manifest) })),
}));

export const cronsSection: LedgerSection<Ledger['crons']> = {
  empty: () => new Map(),
  equal: sameEntries(sameDigest),
  storage: inRecordFolder('crons', cronSchema, {
    keyOf: ({ resource }) => keyOf(resource),
    pathOf({ resource }) {
      const [namespace, , name] = resourcePath(keyOf(resource));
      return [namespace, `${name}.json`];
    },
    toJson: (cron) => ({ ...cron, jobs: cron.jobs.map(storedJob) }),
  }),
  recover: recoverCrons,
  linkBindings: linkFiredJobs,
  // Recorded ticks are not shifted when the hub's clock jumps, because a tick could then fire twice. skipped-ticks.ts
  // deals with such jumps instead.
  shiftTimes: noTimes,
};
