import { z } from 'zod';
import { type ResourceKey, groupKindOf, keyOf } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Binding, Ledger, ReleasedGroup } from '../api/ledger/ledger.js';
import type { Report, WorkReport } from '../api/protocol/report.js';
import { type Seal, type Seals, secretContentsOf } from '../api/protocol/secrets.js';
import type { WorkFile } from '../api/protocol/work.js';
import { ensure } from '../base/collections.js';
import { internedWork } from './interned.js';

/** What the work branches hold for a released group: a cluster's seal if it has one. A Work with tokens never goes out itself. */
export function deliveriesOf(
  { seals }: Ledger,
  { resource }: Binding,
  { clusters, work }: ReleasedGroup,
): { clusters: ClusterSet; work: WorkFile }[] {
  if (groupKindOf(resource) !== 'Secret') return [{ clusters, work }];
  const sealed = seals?.get(keyOf(resource));
  const deliveries = clusters.names.flatMap((name) => {
    const seal = sealed?.get(name);
    return seal ? [{ clusters: ClusterSet.of([name]), work: seal.file }] : [];
  });
  const rest = secretContentsOf(work).hasTokens ? ClusterSet.EMPTY : clusters.filter((name) => !sealed?.has(name));
  return rest.size > 0 ? [...deliveries, { clusters: rest, work }] : deliveries;
}

const text = z.string().optional();
const sealSchema = z.object({ work: z.string(), file: internedWork, tokens: text, recipients: text, keyedHash: text });

export const sealsSchema: z.ZodType<[ResourceKey, Map<string, Seal>]> = z
  .object({ secret: z.string(), clusters: z.record(z.string(), sealSchema) })
  .transform(({ secret, clusters }): [ResourceKey, Map<string, Seal>] => [secret, new Map(Object.entries(clusters))]);

const translated = new WeakMap<Seals, WeakMap<Report, Report>>();

/** An agent names the sealed file that it was given. Everyone else knows only the Work that the file stands for. */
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
