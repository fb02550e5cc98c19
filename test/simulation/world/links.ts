// The git and Kubernetes clients of the simulated daemons. Every call goes through a Host, which injects faults.
import { GitError } from '../../../src/git/errors.js';
import type { Remote } from '../../../src/git/remote.js';
import type { ObjectAddress, KubeApi } from '../../../src/kube/api.js';
import { KubeError } from '../../../src/kube/errors.js';
import { HEARTBEAT_REFS, LEDGER_REF, STATUS_REFS } from '../../../src/state/refs.js';
import { isLock } from '../checks/stamps.js';
import type { Call } from '../history/history.js';
import type { MemoryRepository } from '../model/repository.js';
import { keyAt } from '../model/server.js';
import type { Process } from '../runtime/process.js';
import type { Host } from './host.js';
import type { Site } from './site.js';

const gitUnreachable = () => new GitError('Unreachable', 'The git server does not answer.');
const kubeUnreachable = () => new KubeError(0, 'Unreachable', 'The API server does not answer.');

/** The last two listings of the status refs that each process received. A hub may have decided from either one. */
const listings = new WeakMap<Process, ReadonlyMap<string, string>[]>();

export function gitLink(host: Host, process: Process, repository: MemoryRepository): Remote {
  const { world, random } = host;
  const direct = repository.remote(host.name);
  const send = <Answer>(call: Call, what: string, signal, serve: () => Answer | Promise<Answer>, routine = false) =>
    host.send(process, {
      call,
      what,
      signal,
      serve,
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
  return {
    url: repository.url,
    open: () => gitLink(host, process, world.stateRepository),
    async listRefs(names, signal) {
      const sentAt = repository.version;
      const refs = await send('git-read', 'a listing', signal, () => list(names, sentAt));
      if (repository === world.stateRepository && names.some((name) => STATUS_REFS.startsWith(name)))
        listings.set(process, [...(listings.get(process)?.slice(-1) ?? []), refs]);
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
      const refs = request.updates.map(({ ref }) => ref);
      if (refs[0] === LEDGER_REF) world.emit('deciding', request.updates[0].to, listings.get(process) ?? []);
      const deliver = repository.preparePush(host.name, store, request);
      const results = await send('push', `a push of ${refs}`, signal, deliver, refs[0].startsWith(HEARTBEAT_REFS));
      if ([...results.values()].some(({ reason }) => reason?.startsWith('stale')))
        world.count('pushes that lost a race');
      return results;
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
