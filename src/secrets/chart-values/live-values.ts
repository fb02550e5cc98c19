// Where the hub learns which generated values a cluster has, other than from the ledger.
import { z } from 'zod';
import { type Manifest, keyOf, keyOfManifest, refOf } from '../../api/kubernetes/identity.js';
import { formatPointer, parsePointer } from '../../api/kubernetes/ignored-fields.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { ChartValues } from '../../api/ledger/chart-values.js';
import {
  LIVE_VALUES_BYTES,
  type LiveValuesReport,
  type SealedFields,
  sealedPointersOf,
} from '../../api/protocol/sealed-fields.js';
import { SEALED_FIELD, type Token } from '../../api/protocol/secrets.js';
import { chartFieldsOf } from '../../api/protocol/work-contents.js';
import type { Work } from '../../api/protocol/work.js';
import { type Json, isObject, stringAt } from '../../base/json.js';
import { leafAt, mapLeaves } from '../../base/leaves.js';
import type { HubAgeKeys } from '../keys.js';
import { isGenerated, runsOnce } from './fields.js';

export interface LiveValues {
  readonly byToken: Map<Token, Json>;
  /** By `placeOf`, for a field that no Work shows. */
  readonly byPlace: Map<string, Json>;
  /** The cluster's objects, with real values. */
  readonly objects: Manifest[];
  /** What the next lineage must list, for the agent to overwrite these values. */
  readonly marks: string[];
}

const noLiveValues = (): LiveValues => ({ byToken: new Map(), byPlace: new Map(), objects: [], marks: [] });

const MAX_OBJECTS = 1000;
const name = z.string().max(1000);

const reportSchema = z.object({
  cluster: name,
  chart: name,
  objects: z
    .array(
      z.object({
        object: name,
        work: name.optional(),
        values: z.record(z.string(), z.union([z.string(), z.number(), z.boolean(), z.null()])),
        mark: z.string().max(128),
      }),
    )
    .max(MAX_OBJECTS),
  previous: z
    .array(
      z.looseObject({ apiVersion: name, kind: name, metadata: z.looseObject({ name, namespace: name.optional() }) }),
    )
    .max(MAX_OBJECTS),
});

/**
 * Opens an agent's report. Undefined unless it is about this very release and cluster: a site that could hand in
 * another site's ciphertext would get that site's passwords sealed to its own key.
 */
export async function reportedValues(
  { ciphertext }: LiveValuesReport,
  { chart, cluster }: Pick<ChartValues, 'chart' | 'cluster'>,
  released: readonly Work[],
  keys: HubAgeKeys,
): Promise<LiveValues | undefined> {
  if (ciphertext.length > 2 * LIVE_VALUES_BYTES) return undefined;
  const { data } = reportSchema.safeParse(await keys.decryptJson(ciphertext));
  if (data?.cluster !== cluster || data.chart !== chart) return undefined;
  const live = { ...noLiveValues(), objects: data.previous as Manifest[], marks: data.objects.map(({ mark }) => mark) };
  const manifests = new Map(released.map(({ manifest }) => [keyOfManifest(manifest), manifest]));
  for (const { object, work, values } of data.objects) {
    const manifest = manifests.get(object);
    const tokens = new Map(manifest && chartFieldsOf(manifest).map(({ pointer, token }) => [pointer, token]));
    for (const [pointer, value] of Object.entries(values)) {
      const token = tokens.get(pointer);
      if (work === undefined) live.byPlace.set(`${object} ${pointer}`, value);
      else if (token !== undefined && isGenerated({ token })) live.byToken.set(token, value);
    }
  }
  return live;
}

/** Opens the Works that a recovery took from the work branch, which are sealed to the hub's key too. */
export async function recoveredValues(
  released: readonly Work[],
  wanted: readonly Manifest[],
  keys: HubAgeKeys,
): Promise<LiveValues> {
  const live = noLiveValues();
  const successors = new Map(wanted.map((manifest) => [keyOfManifest(manifest), manifest]));
  for (const work of released) {
    const { [SEALED_FIELD]: ciphertext, ...sealed } = work.manifest;
    const opened = typeof ciphertext === 'string' ? await keys.decryptJson(ciphertext) : undefined;
    if (!isObject(opened) || opened.object !== keyOfManifest(sealed)) continue;
    const { values, generated } = opened as unknown as SealedFields;
    const pointers = new Set(sealedPointersOf(work.manifest));
    const valueAt = (pointer: string): Json | undefined => (pointers.has(pointer) ? values[pointer] : undefined);
    const object = mapLeaves(sealed, (leaf, path) => valueAt(formatPointer(path)) ?? leaf);
    if (!runsOnce(object)) live.objects.push(object);
    if (!generated) continue;
    live.marks.push(generated.lineage.id, ...generated.lineage.replaces);
    const own = new Map(generated.pointers.map((pointer) => [pointer, values[pointer] ?? null]));
    addRecovered(live, { ...work, manifest: object }, own, successors.get(keyOfManifest(object)));
  }
  return live;
}

function addRecovered(
  live: LiveValues,
  { manifest, share }: Work,
  values: ReadonlyMap<string, Json>,
  successor: Manifest | undefined,
): void {
  if (share) {
    const key = keyOf({ ...refOf(manifest), name: manifest.metadata.annotations?.[ANNOTATIONS.hook] ?? share.job });
    for (const [pointer, value] of values) live.byPlace.set(`${key} ${pointer}`, value);
  }
  for (const { pointer, token } of successor ? chartFieldsOf(successor) : []) {
    // The source may have changed since, so that another variable is at this index of `env`.
    const nameIn = (object: Json | undefined): string | undefined =>
      /\/\d+\/[^/]+$/.test(pointer) ? stringAt(leafAt(object, parsePointer(pointer).slice(0, -1)), 'name') : undefined;
    const value = values.get(pointer);
    if (value !== undefined && nameIn(manifest) === nameIn(successor)) live.byToken.set(token, value);
  }
}
