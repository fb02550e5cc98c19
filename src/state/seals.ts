import { z } from 'zod';
import type { ResourceKey } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import { type Binding, type Ledger, type ReleasedGroup, objectKeyOf } from '../api/ledger/ledger.js';
import type { Report, WorkReport } from '../api/protocol/report.js';
import type { Seal, Seals } from '../api/protocol/secrets.js';
import { mayBeSealed, secretContentsOf } from '../api/protocol/work-contents.js';
import type { WorkFile } from '../api/protocol/work.js';
import { ensure } from '../base/collections.js';
import { internedWork } from './interned.js';

/**
 * The files that go on the work branches for one released Work. A cluster that has a sealed copy gets that
 * copy. The other clusters get the Work itself, unless it has placeholders (tokens) for secret values: such a
 * Work is never published.
 */
export function deliveriesOf(
  { seals }: Ledger,
  { resource }: Binding,
  { clusters, work, name }: ReleasedGroup,
): { clusters: ClusterSet; work: WorkFile }[] {
  if (!mayBeSealed(resource, work)) return [{ clusters, work }];
  const sealed = seals?.get(objectKeyOf({ resource }, { name }));
  const deliveries = clusters.names.flatMap((cluster) => {
    const seal = sealed?.get(cluster);
    return seal ? [{ clusters: ClusterSet.of([cluster]), work: seal.file }] : [];
  });
  const rest = secretContentsOf(work).hasTokens ? ClusterSet.EMPTY : clusters.filter((each) => !sealed?.has(each));
  return rest.size > 0 ? [...deliveries, { clusters: rest, work }] : deliveries;
}

const text = z.string().optional();
const sealSchema = z.object({
  work: z.string(),
  file: internedWork,
  tokens: text,
  recipients: text,
  keyedHash: text,
  valuesStamp: text,
  lineage: text,
});

export const sealsSchema: z.ZodType<[ResourceKey, Map<string, Seal>]> = z
  .object({ secret: z.string(), clusters: z.record(z.string(), sealSchema) })
  .transform(({ secret, clusters }): [ResourceKey, Map<string, Seal>] => [secret, new Map(Object.entries(clusters))]);

const translated = new WeakMap<Seals, WeakMap<Report, Report>>();

/**
 * An agent reports the id of the sealed file that it applied, while bindings name the unsealed Work. This maps the ids
 * back, so that the rest of the code need not know about sealing.
 */
export function translateReport(report: Report, seals: Seals | undefined): Report {
  if (!seals?.size) return report;
  const translate = (key: ResourceKey, entry: WorkReport): WorkReport => {
    const seal = seals.get(key)?.get(report.cluster);
    return seal?.file.id === entry.work ? { ...entry, work: seal.work } : entry;
  };
  return ensure(
    ensure(translated, seals, () => new WeakMap()),
    report,
    () => ({
      ...report,
      works: {
        size: report.works.size,
        get(key: ResourceKey) {
          const entry = report.works.get(key);
          return entry && translate(key, entry);
        },
        *[Symbol.iterator](): Generator<[ResourceKey, WorkReport]> {
          for (const [key, entry] of report.works) yield [key, translate(key, entry)];
        },
      },
    }),
  );
}
