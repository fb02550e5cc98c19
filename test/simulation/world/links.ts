// The git and Kubernetes clients of the simulated daemons. Every call goes through a Host, which injects faults.
import { GitError } from '../../../src/git/errors.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { NO_ATOMIC_PUSHES, type PushRequest, type PushResult, type Remote } from '../../../src/git/remote.js';
import type { ObjectAddress, KubeApi } from '../../../src/kube/api.js';
import { KubeError } from '../../../src/kube/errors.js';
import { HEARTBEAT_REFS, LEDGER_REF, STATE_REF, STATUS_REFS } from '../../../src/state/refs.js';
import { isHub } from '../checks/journal.js';
import { isLock } from '../checks/stamps.js';
import type { Call } from '../history/history.js';
import type { MemoryRepository } from '../model/repository.js';
import { keyAt } from '../model/server.js';
import type { Process } from '../runtime/process.js';
import { SECOND } from '../runtime/scheduler.js';
import { gatewayLink } from './gateway/link.js';
import type { Host } from './host.js';
import type { Site } from './site.js';
import { GATEWAY_URL } from './source-files.js';
import type { World } from './world.js';

type Refs = ReadonlyMap<string, string>;

const gitUnreachable = () => new GitError('Unreachable', 'The git server does not answer.');
const kubeUnreachable = () => new KubeError(0, 'Unreachable', 'The API server does not answer.');

/** The last two listings of the status refs that each process received. A hub may have decided from either one. */
const listings = new WeakMap<Process, Refs[]>();

/** A host that limits the rate takes one push of a hub in this time. */
const RATE_LIMIT_MS = 45 * SECOND;
const lastPushAt = new WeakMap<World, number>();

/** Throws as a git host does that is down, or that limits the hubs' rate. */
function assertServes({ world, name }: Host, repository: MemoryRepository, call: Call): void {
  const outage = world.outageOf(repository);
  if (outage === 'host-down') {
    world.count('requests refused by a host that is down');
    throw new GitError('Unreachable', 'HTTP 502 Bad Gateway');
  }
  if (outage !== 'rate-limit' || call !== 'push' || !isHub(name)) return;
  if (world.scheduler.now < lastPushAt.get(world) + RATE_LIMIT_MS) {
    world.count('pushes refused by a rate limit');
    throw new GitError('Unreachable', 'HTTP 429 Too Many Requests');
  }
  lastPushAt.set(world, world.scheduler.now);
}

/** A hub lists the source's repository, which has the gateway's reports, and then any state repository. */
function noteListing(world: World, process: Process, repository: MemoryRepository, refs: Refs): void {
  const earlier = listings.get(process) ?? [];
  const stored = refs.has(STATE_REF) ? world.branches.inState(refs.get(STATE_REF)) : [];
  if (!world.ingress && repository !== world.stateRepository) return;
  if (world.ingress && repository !== world.repository)
    listings.set(process, [...earlier.slice(0, -1), new Map([...refs, ...(earlier.at(-1) ?? [])])]);
  else listings.set(process, [...earlier.slice(-1), new Map([...refs, ...stored])]);
}

/** A daemon's client of the repository or gateway at this address. */
export function openLink(host: Host, process: Process, url: string): Remote {
  const { repository, stateRepository } = host.world;
  if (url !== GATEWAY_URL) return gitLink(host, process, url === repository.url ? repository : stateRepository);
  return { ...gatewayLink(host, process, host.name.split('-')[0]), open: (other) => openLink(host, process, other) };
}

export function gitLink(host: Host, process: Process, repository: MemoryRepository): Remote {
  const { world, random } = host;
  const direct = repository.remote(host.name);
  const send = <Answer>(call: Call, what: string, signal, serve: () => Answer | Promise<Answer>, routine = false) =>
    host.send(process, {
      call,
      what,
      signal,
      serve: () => (assertServes(host, repository, call), serve()),
      routine,
      unreachable: gitUnreachable,
      hangs: call === 'push' && world.outageOf(repository) === 'hang',
    });

  const list = (names: readonly string[], sentAt: number) => {
    if (host.staleUntil > world.scheduler.now && random.chance(0.7)) {
      world.count('stale listings of refs');
      return repository.listRefs(names, Math.max(0, repository.version - random.between(1, 12)));
    }
    if (sentAt === repository.version) return repository.listRefs(names);
    // A ref listing is not atomic: each name is read at a different moment during the call.
    return new Map(
      names.flatMap((name) => [...repository.listRefs([name], random.between(sentAt, repository.version))]),
    );
  };

  const push = async (store: ObjectStore, request: PushRequest, signal?: AbortSignal) => {
    const { updates } = request;
    const refs = updates.map(({ ref }) => ref);
    const isToSource = repository === world.repository;
    const deliver = repository.preparePush(host.name, store, request);
    const sent = { hasLanded: false, hasFailed: false };
    const land = () => {
      const results = deliver();
      sent.hasLanded = isToSource && [...results.values()].every(({ ok }) => ok);
      if (sent.hasLanded) world.emit('pushed', host, updates);
      if (sent.hasLanded && (sent.hasFailed || !process.alive) && refs.includes(STATE_REF))
        world.count('pushes of the state that landed late');
      return results;
    };
    if (refs[0] === LEDGER_REF)
      world.emit('deciding', updates[0].to, listings.get(process) ?? [], world.ingress?.replicaOf(process));
    if (isToSource) world.emit('pushing', host, updates);
    try {
      const results = await send('push', `a push of ${refs}`, signal, land, refs[0].startsWith(HEARTBEAT_REFS));
      if ([...results.values()].some(({ reason }) => reason?.startsWith('stale')))
        world.count('pushes that lost a race');
      if (sent.hasLanded) world.emit('push-answered', process, updates);
      return results;
    } catch (error) {
      sent.hasFailed = true;
      if (sent.hasLanded && refs.includes(STATE_REF)) world.count('pushes of the state whose answer was lost');
      throw error;
    }
  };

  /** As the real client does on a host without atomic pushes. */
  const pushOneByOne = async (store: ObjectStore, request: PushRequest, signal?: AbortSignal) => {
    const results = new Map<string, PushResult>();
    let refusal = request.isAtomicOnly && NO_ATOMIC_PUSHES;
    // The real client packs every object at once, so the caller may prune its store in between.
    const copy = new ObjectStore();
    for (const { to } of request.updates) if (to) copy.adoptCommit(store, to);
    for (const update of request.updates) {
      const one = { updates: [update] };
      if (!refusal && results.size > 0) await request.beforeNextPush?.();
      const result = refusal ? { ok: false, reason: refusal } : (await push(copy, one, signal)).get(update.ref);
      results.set(update.ref, result as PushResult);
      if (!result.ok) refusal ||= 'another ref of the atomic push was refused';
    }
    return results;
  };

  return {
    url: repository.url,
    open: (url) => openLink(host, process, url),
    async listRefs(names, signal) {
      const sentAt = repository.version;
      const refs = await send('git-read', 'a listing', signal, () => list(names, sentAt));
      if (names.some((name) => STATUS_REFS.startsWith(name))) noteListing(world, process, repository, refs);
      return refs;
    },
    async fetch(store, request, signal) {
      if (request.wants.every((want) => store.hasWholeCommit(want))) return;
      await send('git-read', 'a fetch', signal, () => undefined);
      // The objects enter the store only as the answer arrives.
      await direct.fetch(store, request, signal);
    },
    async push(store, request, signal) {
      if (request.updates.length === 0) return new Map();
      const isSplit = world.history.setup.noAtomic && request.atomic && request.updates.length > 1;
      return (isSplit ? pushOneByOne : push)(store, request, signal);
    },
  };
}

export function kubeLink(host: Host, process: Process, site: Site): KubeApi {
  const { world } = host;
  const api = site.model.api(host.name);
  const read = <Answer>(what: string, signal, serve: () => Answer | Promise<Answer>, routine = false) =>
    host.send(process, { call: 'kube-read', what, signal, serve, routine, unreachable: kubeUnreachable });
  /** A missing Namespace is left out, because the agent may create it for several objects at once. */
  const writing = new Set<string>();
  const write =
    (verb: 'create' | 'apply' | 'patch' | 'delete') =>
    (address: ObjectAddress, ...rest) => {
      const key = keyAt(address);
      const signal = rest[verb === 'delete' ? 1 : 2];
      const isExclusive = site.appAt(key) && address.type.kind !== 'Namespace' && !rest[1]?.dryRun;
      if (isExclusive && writing.has(key))
        world.violate('isolation', `${host.name} has two writes of ${key} in flight`);
      if (isExclusive) writing.add(key);
      const sent = host.send(process, {
        call: verb === 'delete' ? 'delete' : 'write',
        what: `${verb} ${key}`,
        signal,
        serve: () => api[verb](address, rest[0], verb === 'delete' ? undefined : rest[1]),
        unreachable: kubeUnreachable,
        admit: () => site.admission.verdictOn(address),
        routine: isLock(key),
        swap: site.appAt(key) && (() => site.createForeign(site.appAt(key))),
      });
      return isExclusive ? sent.finally(() => writing.delete(key)) : sent;
    };
  // Discovery returns only the kinds that the history uses. Every report lists them, so more would slow the run.
  const discover = async () => {
    const { types, unavailable } = await api.discover();
    return {
      types: types.filter(({ kind }) =>
        world.history.apps.some((app) => app.kind === kind || (app.hasHook && kind === 'Job')),
      ),
      unavailable,
    };
  };
  return {
    version: (signal) => read('version', signal, () => api.version(), true),
    username: (signal) => read('username', signal, () => api.username(), true),
    discover: (signal) => read('discovery', signal, discover, true),
    get(address, signal) {
      const get = () => (site.readSinceReset?.add(keyAt(address)), api.get(address));
      return read(`get ${address.name}`, signal, get, isLock(keyAt(address)) || address.name.startsWith('gitmada-'));
    },
    async *list(query, signal) {
      const page = () => api.list(query)[Symbol.asyncIterator]().next();
      yield (await read(`list ${query.type.plural}`, signal, page)).value;
    },
    async *watch(query, version, signal) {
      await read(`watch ${query.type.plural}`, signal, () => undefined, true);
      const arrival = () => new Promise<void>((resolve) => process.after(host.latency(), resolve));
      try {
        for await (const event of api.watch(query, version, signal)) {
          await arrival();
          signal?.throwIfAborted();
          if (host.partitionFrom('kube')) throw kubeUnreachable();
          if (host.dropsEventsUntil <= world.scheduler.now) yield event;
          else site.missEvent();
        }
      } finally {
        // The end of the stream is also delivered as an event. Otherwise a killed process would go on to handle it.
        if (!signal?.aborted) await arrival();
      }
    },
    create: write('create'),
    apply: write('apply'),
    patch: write('patch'),
    delete: write('delete'),
  };
}
