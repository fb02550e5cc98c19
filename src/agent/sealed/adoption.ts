// The cluster is the authority on generated values. If it has any that the hub has not seen, as from a running Helm
// release or after a ledger was lost, the release waits, and the hub is told of them.
import { type Manifest, type ResourceKey, describeKey, groupKindOf } from '../../api/kubernetes/identity.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import {
  LIVE_VALUES_BYTES,
  type LiveFields,
  type LiveValues,
  type LiveValuesReport,
} from '../../api/protocol/sealed-fields.js';
import { ensure } from '../../base/collections.js';
import { canonicalJson } from '../../base/json.js';
import { encrypt } from '../../crypto/age.js';
import type { LiveObject } from '../../kube/api.js';
import { groupKindAt } from '../apply/stages.js';
import type { HandlerContext } from '../handlers/handler.js';
import type { Lookups } from '../live/lookups.js';
import { type GeneratedWork, type Release, hasUnknownValues, liveFieldsOf, mayTakeOver, releaseOf } from './release.js';

/** Why a release's generated values are not written. */
export type Hold =
  | { readonly reason: 'Conflict'; readonly message: string }
  | {
      readonly reason: 'AdoptingValues';
      readonly message: string;
      readonly fields: readonly LiveFields[];
      readonly report: LiveValuesReport;
    };

export interface ReleaseCheck {
  readonly release: Release;
  readonly hold: Hold | undefined;
}

/** The ciphertext is a multiple of this long, so that it does not reveal the length of a password. */
const PADDING = 4096;
const LOOKED_UP_KINDS = ['Secret', 'ConfigMap'];

const checks = new WeakMap<Lookups, Map<string | undefined, Promise<ReleaseCheck>>>();

/** Reads a release's live objects, once in each stage of a pass. */
export function checkRelease(
  chart: string | undefined,
  asking: GeneratedWork,
  context: HandlerContext,
): Promise<ReleaseCheck> {
  const known = ensure(checks, context.lookups, () => new Map<string | undefined, Promise<ReleaseCheck>>());
  return ensure(known, chart, async () => {
    const release = await releaseOf(asking, context);
    return { release, hold: await holdOf(release, context) };
  });
}

async function holdOf(release: Release, context: HandlerContext): Promise<Hold | undefined> {
  const { chart, members } = release;
  const read = await Promise.all(members.map(async ({ address }) => address && context.kube.get(address)));
  const existing = members.flatMap((member, at) => (read[at] ? [{ member, live: read[at] }] : []));
  const unknown = existing.filter(({ member, live }) => hasUnknownValues(member, live, release, context));
  if (!unknown[0]) return undefined;

  const refused = unknown.find(({ member, live }) => !mayTakeOver(member.key, live, release, context));
  if (refused) {
    const message = `${describeKey(refused.member.key)} already exists with values that Chart ${chart} would generate, and lacks this fleet's ${LABELS.fleet} label. Set conflictResolution: Overwrite in the Chart's policy to take it over and keep them.`;
    return { reason: 'Conflict', message };
  }
  const allowed = existing.filter(({ member, live }) => mayTakeOver(member.key, live, release, context));
  const fields = allowed
    .map(({ member, live }) => liveFieldsOf(member, live, release))
    .filter(({ values }) => Object.keys(values).length > 0);
  const previous = await previousObjects(
    new Map(allowed.map(({ member, live }) => [member.key, live])),
    release,
    context,
  );
  const message = `${describeKey(unknown[0].member.key)} already has values that Chart ${chart} would generate. They are kept, and the Chart's generated values wait until the hub has taken them over. If this lasts, check that the hub runs, and see its log.`;
  return { reason: 'AdoptingValues', message, fields, report: await reportOf(fields, previous, release, context) };
}

/** The objects with generated values come first, since the last ones are dropped if there is no room. */
async function previousObjects(
  members: ReadonlyMap<ResourceKey, LiveObject>,
  release: Release,
  context: HandlerContext,
): Promise<Manifest[]> {
  const objects = [...members.values()];
  for (const { key, address } of release.objects) {
    if (!address || members.has(key) || !LOOKED_UP_KINDS.includes(groupKindAt(key))) continue;
    const live = await context.kube.get(address);
    if (live && mayTakeOver(key, live, release, context)) objects.push(live);
  }
  const isLookedUp = (object: Manifest): number => Number(LOOKED_UP_KINDS.includes(groupKindOf(object)));
  return objects.sort((a, b) => isLookedUp(b) - isLookedUp(a)).map(withoutServerFields);
}

function withoutServerFields({
  metadata: { name, namespace, labels, annotations },
  status,
  ...rest
}: LiveObject): Manifest {
  return { ...rest, metadata: { name, namespace, labels, annotations } };
}

async function reportOf(
  objects: readonly LiveFields[],
  candidates: readonly Manifest[],
  { chart, newest }: Release,
  { options: { cluster } }: HandlerContext,
): Promise<LiveValuesReport> {
  const bytesOf = (value: unknown): number => Buffer.byteLength(canonicalJson(value)) + 1;
  let room = LIVE_VALUES_BYTES - bytesOf({ cluster, chart, objects, previous: [] });
  if (room < 0) {
    throw new Error(
      `The live values that Chart ${chart} would generate take more than ${LIVE_VALUES_BYTES / 2 ** 20} MiB, so they cannot be taken over. Set the largest in the Chart's values.`,
    );
  }
  const previous = candidates.filter((object) => {
    const bytes = bytesOf(object);
    if (bytes > room) return false;
    room -= bytes;
    return true;
  });
  const json = canonicalJson({ cluster, chart, objects, previous } satisfies LiveValues);
  const { lineage, recipient } = newest.generated;
  // `previous` is left out, or each change of a replica count would cost a push.
  const id = newest.keyedHash([chart, objects, lineage.id, recipient]);
  return { chart, id, ciphertext: await encrypt(json.padEnd(Math.ceil(json.length / PADDING) * PADDING), [recipient]) };
}
