import { groupKindOf } from '../../../src/api/kubernetes/identity.js';
import { type LabelQuery, matchesQuery, parseLabelQuery } from '../../../src/api/kubernetes/label-query.js';
import { valueAt } from '../../../src/base/json.js';
import type { KubeApi, LiveObject, ListPage, ListQuery, WatchEvent } from '../../../src/kube/api.js';
import { KubeError } from '../../../src/kube/errors.js';
import { type ApiServer, inVersion, keyAt } from './server.js';
import type { Change, Watcher } from './storage.js';

const VERSION = 'v1.34.0';
const MOST_SELECTORS = 1000;
const selectors = new Map<string, LabelQuery>();

const expired = (version: string) => new KubeError(410, 'Expired', `too old resource version: ${version}`);

function matcher({ type, namespace, labelSelector = '' }: ListQuery): (object: LiveObject | undefined) => boolean {
  if (selectors.size > MOST_SELECTORS) selectors.clear();
  const selector = selectors.get(labelSelector) ?? parseLabelQuery(labelSelector);
  selectors.set(labelSelector, selector);
  const anywhere = namespace === undefined || !type.namespaced;
  return (object) =>
    !!object && (anywhere || object.metadata.namespace === namespace) && matchesQuery(selector, object.metadata.labels);
}

function list(server: ApiServer, query: ListQuery): ListPage {
  const { storage } = server;
  const groupKind = groupKindOf(server.kindOf(query.type).type);
  const at = query.at ? Number(query.at) : storage.revision;
  if (at < storage.compactedAt) throw expired(String(at));
  if (at > storage.revision) throw new KubeError(504, 'Timeout', `Too large resource version: ${at}`);
  const matches = matcher(query);
  const found = [...(query.at ? storage.ofKindAt(groupKind, at) : storage.ofKind(groupKind))].filter(([, object]) =>
    matches(object),
  );
  const items = found.sort(([a], [b]) => (a < b ? -1 : 1)).map(([, object]) => inVersion(object, query.type));
  const bare = ({ apiVersion, kind, metadata }: LiveObject) => ({ apiVersion, kind, metadata });
  return { items: query.metadataOnly ? items.map(bare) : items, resourceVersion: String(at) };
}

/** An object that stops matching the watch's selector is reported as DELETED, in its last matching state. */
function eventOf({ revision, before, after }: Change, matches: ReturnType<typeof matcher>): WatchEvent | undefined {
  if (matches(after)) return { type: matches(before) ? 'MODIFIED' : 'ADDED', object: after! };
  if (!before || !matches(before)) return undefined;
  return {
    type: 'DELETED',
    object: { ...before, metadata: { ...before.metadata, resourceVersion: String(revision) } },
  };
}

/** A watch from a future resourceVersion, as after a restore, sends nothing until the cluster reaches that version. */
async function* watch(server: ApiServer, query: ListQuery, version: string, signal?: AbortSignal) {
  signal?.throwIfAborted();
  const { storage } = server;
  const groupKind = groupKindOf(server.kindOf(query.type).type);
  const from = Number(version);
  if (from < storage.compactedAt) throw expired(version);
  const matches = matcher(query);
  const watcher: Watcher = { groupKind, queue: storage.changesAfter(from, groupKind) };
  const wake = () => watcher.wake?.();
  storage.watchers.add(watcher);
  signal?.addEventListener('abort', wake);
  try {
    for (;;) {
      signal?.throwIfAborted();
      if (watcher.end === 'Broken') throw new KubeError(0, 'Unreachable', 'The connection was reset');
      const change = watcher.queue.shift();
      const event = change && change.revision > from && eventOf(change, matches);
      if (event) yield { type: event.type, object: inVersion(event.object, query.type) };
      if (change) continue;
      if (watcher.end) return;
      await new Promise<void>((resolve) => (watcher.wake = resolve));
    }
  } finally {
    storage.watchers.delete(watcher);
    signal?.removeEventListener('abort', wake);
  }
}

/** `unstored` gives further objects for a list. */
export function clientOf(
  server: ApiServer,
  actor: string,
  unstored: (query: ListQuery) => LiveObject[] = () => [],
): KubeApi {
  const call = async <T>(signal: AbortSignal | undefined, work: () => T) => (signal?.throwIfAborted(), work());
  return {
    version: (signal) => call(signal, () => VERSION),
    username: (signal) => call(signal, () => actor),
    discover: (signal) => call(signal, () => ({ types: server.kinds().map(({ type }) => type), unavailable: [] })),
    get: (address, signal) => call(signal, () => server.get(address)),
    async *list(query, signal) {
      signal?.throwIfAborted();
      const page = list(server, query);
      const [path, value] = query.fieldSelector?.split('=') ?? [];
      const items = [...page.items, ...unstored(query)];
      yield { ...page, items: path ? items.filter((item) => valueAt(item, ...path.split('.')) === value) : items };
    },
    watch: (query, version, signal) => watch(server, query, version, signal),
    create: (address, body, options, signal) => call(signal, () => server.create(actor, address, body, options)),
    apply: (address, body, options, signal) => call(signal, () => server.apply(actor, address, body, options)),
    patch: (address, body, options, signal) => call(signal, () => server.patch(actor, address, body, options)),
    delete: (address, deletion, signal) =>
      call(signal, () => {
        server.kindOf(address.type);
        server.delete(actor, keyAt(address), deletion);
      }),
  };
}
