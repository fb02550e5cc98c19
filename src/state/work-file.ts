import { z } from 'zod';
import { messageOf } from '../api/diagnostics.js';
import type { Manifest } from '../api/kubernetes/identity.js';
import { ANNOTATIONS, API_VERSIONS } from '../api/kubernetes/well-known.js';
import { type ShareSpec, WITHDRAWALS } from '../api/protocol/jobs.js';
import type { Work, WorkFile, WorkId } from '../api/protocol/work.js';
import { type JsonObject, objectsAt, stringAt, valueAt } from '../base/json.js';
import { type BlockCache, parseStoredYaml, stringifyYaml } from '../base/yaml/index.js';
import { hashObject } from '../git/objects/codec.js';
import { StateError, checked } from './format.js';

/**
 * The name that Karmada would give an object's Work, such as `nginx-687f7fb96f` (an FNV-1a hash). It is only for
 * display: a Work is identified by its path in the work branch.
 */
export function workName({ kind, metadata: { namespace, name } }: Manifest): string {
  const plain = (text: string): string => text.toLowerCase().replaceAll(':', '.');
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(plain(`${namespace ? `${namespace}-` : ''}${name}-${kind}`))) {
    hash = Math.imul(hash ^ byte, 0x01000193) >>> 0;
  }
  return `${plain(name)}-${String(hash).replace(/\d/g, (digit) => '456789bcdf'.charAt(Number(digit)))}`;
}

const SHARE_ANNOTATIONS: Record<keyof ShareSpec, string> = {
  id: 'gitmada.io/share',
  job: 'gitmada.io/share-of',
  phase: 'gitmada.io/share-phase',
  withdraw: 'gitmada.io/withdraw',
  startBy: 'gitmada.io/start-by',
};

const shareSchema: z.ZodType<ShareSpec> = z.object({
  id: z.string(),
  job: z.string(),
  phase: z.enum(['Open', 'Started', 'Closed']),
  withdraw: z.enum(WITHDRAWALS).optional(),
  startBy: z.iso.datetime().optional(),
});

/** The Work as a Karmada `Work` object, which is how it is stored in git. */
export function workObject(work: Work): Manifest & { spec: JsonObject } {
  const annotations = {
    ...(work.conflictResolution === 'Overwrite' && { [ANNOTATIONS.conflictResolution]: 'overwrite' }),
    ...(work.share &&
      Object.fromEntries(
        Object.entries(SHARE_ANNOTATIONS).flatMap(([field, key]) => {
          const value = work.share?.[field as keyof ShareSpec];
          return value === undefined ? [] : [[key, value] as const];
        }),
      )),
  };
  return {
    apiVersion: API_VERSIONS.work,
    kind: 'Work',
    metadata: { name: workName(work.manifest), ...(Object.keys(annotations).length > 0 && { annotations }) },
    spec: {
      workload: { manifests: [work.manifest] },
      ...(work.preserveOnDeletion && { preserveResourcesOnDeletion: true }),
      ...(work.suspended && { suspendDispatching: true }),
    },
  };
}

const LARGE_WORK = 64 * 1024;

function decodeWork(id: WorkId, text: string): Work {
  let object;
  try {
    object = parseStoredYaml(text);
    // Parsed strings are slices of the text, and any one of them would keep all of it in memory.
    if (text.length > LARGE_WORK) object = structuredClone(object);
  } catch (cause) {
    throw new StateError('Malformed', `Work ${id} is not YAML: ${messageOf(cause)}`, { cause });
  }
  const [manifest, ...others] = objectsAt(object, 'spec', 'workload', 'manifests');
  const named = [['apiVersion'], ['kind'], ['metadata', 'name']].every((path) => stringAt(manifest, ...path));
  const namespace = valueAt(manifest, 'metadata', 'namespace') ?? '';
  if (stringAt(object, 'kind') !== 'Work' || !named || typeof namespace !== 'string' || others.length > 0) {
    throw new StateError('Malformed', `The file ${id} is not a Work with exactly one manifest`);
  }
  const annotation = (key: string): string | undefined => stringAt(object, 'metadata', 'annotations', key);
  const order = Object.fromEntries(Object.entries(SHARE_ANNOTATIONS).map(([field, key]) => [field, annotation(key)]));
  return {
    ...(order.id !== undefined && { share: checked(`The share of Work ${id}`, shareSchema, order) }),
    manifest: manifest as Manifest,
    conflictResolution: annotation(ANNOTATIONS.conflictResolution) === 'overwrite' ? 'Overwrite' : 'Abort',
    preserveOnDeletion: valueAt(object, 'spec', 'preserveResourcesOnDeletion') === true,
    suspended: valueAt(object, 'spec', 'suspendDispatching') === true,
  };
}

/** Parses the YAML on first use. The hub handles most Works by id alone, and never reads their contents. */
class LazyWorkFile implements WorkFile {
  readonly #content: string | Buffer;
  #work: Work | undefined;
  #bytes: number | undefined;

  constructor(
    readonly id: WorkId,
    content: string | Buffer,
    work?: Work,
  ) {
    this.#content = content;
    this.#work = work;
  }

  get text(): string {
    return this.#content.toString();
  }

  get bytes(): number {
    return (this.#bytes ??= Buffer.byteLength(this.#content));
  }

  get work(): Work {
    return (this.#work ??= decodeWork(this.id, this.text));
  }

  toJSON(): WorkId {
    return this.id;
  }
}

/** Caches serialized YAML blocks. A per-cluster override changes a line or two of a Work, and the rest is reused. */
const recentBlocks: BlockCache = new Map();

export function encodeWork(work: Work): WorkFile {
  const text = stringifyYaml(workObject(work), recentBlocks);
  return new LazyWorkFile(hashObject('blob', text), text, work);
}

export function bytesOf(file: WorkFile): number {
  return file instanceof LazyWorkFile ? file.bytes : Buffer.byteLength(file.text);
}

/**
 * Wraps a Work file that was read from git. If the text is not a Work, the first access to `work` throws a StateError.
 */
export function storedWork(id: WorkId, text: string | Buffer): WorkFile {
  return new LazyWorkFile(id, text);
}
