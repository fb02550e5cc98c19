// The objects of one Chart's release that have generated values, and whether the hub knows of the values that they have
// in the cluster. This is decided for the whole release, since one password is often in several objects.
import { type ResourceKey, keyOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { Generated, GeneratedObject, Lineage, LiveFields } from '../../api/protocol/sealed-fields.js';
import { chartOf } from '../../api/source/chart.js';
import { ensure, groupBy } from '../../base/collections.js';
import { type Json, canonicalJson, compareText, sameJson, stringAt } from '../../base/json.js';
import type { LiveObject, ObjectAddress } from '../../kube/api.js';
import { type DesiredObject, type DesiredState, addressAt, liveKeyOf } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import { fleetOf } from '../live/observation.js';
import { liveValuesAt } from './live-fields.js';
import { type OpenedWork, isOpenedForHandlers, openWork } from './opened-work.js';

/** A Work with generated values. */
export interface GeneratedWork extends OpenedWork {
  readonly desired: DesiredObject;
  readonly generated: Generated;
}

/** An object with generated values, other than a Job. A Job is never written over. */
export interface Member {
  readonly key: ResourceKey;
  readonly workKey: ResourceKey;
  readonly address: ObjectAddress | undefined;
  readonly pointers: readonly string[];
  /** Absent while the hub holds this version of the object back. */
  readonly own?: GeneratedWork;
}

export interface Release {
  readonly chart: string;
  /** All of the Chart's Works, with or without generated values. */
  readonly objects: readonly DesiredObject[];
  /** One of the Works from the hub's latest render. */
  readonly newest: GeneratedWork;
  /** The lineages that no other Work replaces. A live value must be known to each. */
  readonly lineages: readonly Lineage[];
  readonly members: readonly Member[];
}

const byChart = new WeakMap<DesiredState, Map<string | undefined, DesiredObject[]>>();

/** The release that a Work with generated values belongs to. */
export async function releaseOf(asking: GeneratedWork, context: HandlerContext): Promise<Release> {
  const { desiredState, options } = context;
  const chart = chartOf(asking.desired.work.manifest);
  const charts = ensure(byChart, desiredState, () =>
    groupBy(desiredState.objects.values(), ({ work }) => chartOf(work.manifest)),
  );
  if (chart === undefined)
    throw new Error(`The annotation ${ANNOTATIONS.chart} is missing. Remove the override that drops it.`);
  const objects = (charts.get(chart) ?? []).toSorted((a, b) => compareText(a.key, b.key));
  const works: GeneratedWork[] = [];
  for (const desired of objects.filter(({ work }) => isOpenedForHandlers(work.manifest))) {
    // The Work of a finished Job stays as it was, even after the cluster's key has been replaced.
    if (desired.work.share && desired.work.share.phase !== 'Open' && desired.key !== asking.desired.key) continue;
    const { generated, ...opened } = await openWork(desired.work, options);
    if (generated) works.push({ ...opened, generated, desired });
  }
  const isReplaced = ({ generated: { lineage } }: GeneratedWork): boolean =>
    works.some(({ generated: { lineage: other } }) => knows(other, lineage.id) && !knows(lineage, other.id));
  const latest = works.filter((each) => !isReplaced(each));
  const [newest = asking] = latest;
  const lineages = [newest, ...latest].map(({ generated }) => generated.lineage);
  return { chart, objects, newest, lineages, members: membersOf(works, newest, context) };
}

const knows = ({ id, replaces }: Lineage, other: string): boolean => other === id || replaces.includes(other);

function membersOf(works: readonly GeneratedWork[], newest: GeneratedWork, { catalog }: HandlerContext): Member[] {
  const listed = works.flatMap((own): Member[] => {
    const { key, workKey, address, work } = own.desired;
    return work.share ? [] : [{ key, workKey, address, pointers: own.generated.pointers, own }];
  });
  const heldBack = ({ ref, pointers }: GeneratedObject): Member[] => {
    const [key, type] = [liveKeyOf(ref, catalog), catalog.findAny(ref)];
    if (listed.some((member) => member.key === key)) return [];
    return [{ key, workKey: keyOf(ref), address: type && addressAt(key, type), pointers }];
  };
  return [...listed, ...(newest.generated.release ?? []).flatMap(heldBack)].sort((a, b) => compareText(a.key, b.key));
}

export function liveFieldsOf({ workKey, pointers, own }: Member, live: LiveObject, { newest }: Release): LiveFields {
  const values = liveValuesAt(pointers, own?.manifest, live);
  // Without the pointers, which change when the hub releases a Work that it has held back, if an override moves a field.
  const mark = newest.keyedHash([
    workKey,
    Object.values(values)
      .map((value) => canonicalJson(value))
      .sort(),
  ]);
  return { object: workKey, work: own?.desired.id, values, mark };
}

/** Whether the live object has generated values that the hub has not seen, and that writing would therefore lose. */
export function hasUnknownValues(member: Member, live: LiveObject, release: Release, context: HandlerContext): boolean {
  const { values, mark } = liveFieldsOf(member, live, release);
  if (Object.keys(values).length === 0) return false;
  const origins = [mark, ...originsOf(member, live, values, context)];
  return !release.lineages.every((lineage) => origins.some((id) => knows(lineage, id)));
}

/** The ids of the renders that the live object is known to have been written from. A later edit by hand is drift. */
function originsOf(
  { key, pointers, own }: Member,
  live: LiveObject,
  values: Readonly<Record<string, Json>>,
  context: HandlerContext,
): string[] {
  const isManaged = isManagedHere(key, live, context);
  // An object that has been orphaned keeps its annotation, whatever Helm or a person has done to it since.
  const noted = isManaged ? stringAt(live, 'metadata', 'annotations', ANNOTATIONS.lineage) : undefined;
  if (!own) return noted === undefined ? [] : [noted];
  const entry = context.inventory.get(key);
  const wanted = liveValuesAt(pointers, own.manifest, own.manifest);
  const isFromOwnWork =
    (entry?.uid === live.metadata.uid && entry.applied?.digest === own.desired.digest) ||
    Object.entries(values).every(([pointer, value]) => sameJson(value, wanted[pointer]));
  return [...(noted === undefined ? [] : [noted]), ...(isFromOwnWork ? [own.generated.lineage.id] : [])];
}

function isManagedHere(key: ResourceKey, live: LiveObject, { inventory, desiredState }: HandlerContext): boolean {
  const [fleet, entry] = [fleetOf(live), inventory.get(key)];
  if (fleet === undefined) return live.metadata.uid === entry?.uid;
  return fleet === desiredState.snapshot.stamp.fleetId || fleet === entry?.fleet;
}

/** The agent tells the hub nothing of an object that it may not write to. */
export function mayTakeOver(key: ResourceKey, live: LiveObject, { newest }: Release, context: HandlerContext): boolean {
  const { work } = context.desiredState.objects.get(key) ?? newest.desired;
  return work.conflictResolution === 'Overwrite' || isManagedHere(key, live, context);
}
