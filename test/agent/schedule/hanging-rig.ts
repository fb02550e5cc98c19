import { vi } from 'vitest';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import { KubeError } from '../../../src/kube/errors.js';
import { Trigger } from '../../../src/runtime/trigger.js';
import { statusRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import { encodeWork } from '../../../src/state/work-file.js';
import { keyAt } from '../../simulation/model/server.js';
import { widgetCrd } from '../../support/manifests.js';
import { jobRig } from '../job-rig.js';
import { clock } from '../timer-clock.js';
import { workBranchIn } from '../work-branch.js';

const LATENCY_MS = 10;

export const isWrite = ({ verb }) => verb === 'write' || verb === 'delete';
export const advance = (ms) => vi.advanceTimersByTimeAsync(ms);

/** A model cluster whose API server answers in 10 ms, except for the requests that `rig.webhook` covers. */
export function hangingRig() {
  const { repository, cluster, options, start } = jobRig();
  // The model has no webhook configurations, and the agent cannot tell them from a custom kind of the same name.
  const { spec, ...crd } = widgetCrd('admissionregistration.k8s.io', { scope: 'Cluster' });
  const names = { kind: 'ValidatingWebhookConfiguration', plural: 'widgets' };
  cluster.apply('someone', { ...crd, spec: { ...spec, names } });
  cluster.settle();
  const api = cluster.api('agent');
  const inFlight = new Set<{ verb: string; key?: string }>();
  const push = workBranchIn(repository, clock);

  const rig = {
    cluster,
    /** `covers` gets a request's verb (read, list, write or delete), kind, namespace and name. */
    webhook: undefined as { covers; timeoutMs?: number; failsOpen?: boolean; url?: string } | undefined,
    /** When each report was pushed, and what it said. */
    reports: [],
    requests: [],
    /** The most writes that were in flight at once, dry runs included. */
    mostWrites: 0,
    /** The objects that had two writes in flight at once. */
    overlaps: [],
    options: undefined,
    /** Pushes a work commit, and makes the agent poll. */
    release(manifests, settings = {}, order = {}) {
      const works = manifests.map((manifest) => {
        const share = manifest.kind === 'Job' ? { id: `${'0'.repeat(20)}-0`, job: 'j', phase: 'Open' } : undefined;
        return encodeWork({
          manifest,
          share,
          conflictResolution: 'Abort',
          preserveOnDeletion: false,
          suspended: false,
        });
      });
      push(works, settings, order);
      options.pollTrigger.fire();
    },
    /** Starts the agent on this commit, and lets it settle. */
    async begin(manifests) {
      rig.release(manifests);
      const stop = start(rig.options.kube);
      await advance(25_000);
      rig.reports.length = rig.requests.length = 0;
      return stop;
    },
    live: (manifest) => cluster.get(keyOfManifest(manifest)),
    reportOn: (manifest) => rig.reports.at(-1)?.works.get(keyOfManifest(manifest)),
    /** How long it takes until `isDone`. Infinity if that is over a minute. */
    async timeUntil(isDone) {
      const since = clock.elapsed();
      while (!isDone()) {
        if (clock.elapsed() > since + 60_000) return Infinity;
        await advance(50);
      }
      return clock.elapsed() - since;
    },
  };
  repository.onRef(({ ref, to }) => {
    if (ref === statusRef('a')) rig.reports.push({ at: clock.elapsed(), ...readReport(repository.store, to) });
  });

  async function send(verb, address, signal, serve, dryRun = false) {
    const { type, namespace = '', name } = address;
    const request = { verb, kind: type.kind, key: name && keyAt(address), dryRun };
    const writes = (other) => isWrite(other) && !other.dryRun && other.key === request.key;
    if (writes(request) && [...inFlight].some(writes)) rig.overlaps.push(request.key);
    rig.requests.push(request);
    inFlight.add(request);
    rig.mostWrites = Math.max(rig.mostWrites, [...inFlight].filter(isWrite).length);
    try {
      await clock.sleep(LATENCY_MS, signal);
      const { covers, timeoutMs = 10_000, failsOpen, url = 'https://check.hooks.svc:443/' } = rig.webhook ?? {};
      if (!name?.startsWith('gitmada-') && covers?.({ verb, kind: type.kind, namespace, name })) {
        await clock.sleep(timeoutMs, signal);
        signal?.throwIfAborted();
        const message = ['read', 'list'].includes(verb)
          ? `conversion webhook for ${type.kind} failed: Post "${url}": context deadline exceeded`
          : `Internal error occurred: failed calling webhook "check.example.com": Post "${url}": context deadline exceeded`;
        if (!failsOpen) throw new KubeError(500, 'InternalError', message);
      }
      signal?.throwIfAborted();
      return await serve();
    } finally {
      inFlight.delete(request);
    }
  }
  const write = (verb) => (address, body, settings, signal) =>
    send('write', address, signal, () => api[verb](address, body, settings), settings.dryRun);
  const kube = {
    ...api,
    get: (address, signal) => send('read', address, signal, () => api.get(address)),
    async *list(query, signal) {
      const page = async () => (await api.list(query)[Symbol.asyncIterator]().next()).value;
      yield await (query.labelSelector?.includes('record') ? page() : send('list', query, signal, page));
    },
    create: write('create'),
    apply: write('apply'),
    patch: write('patch'),
    delete: (address, deletion, signal) => send('delete', address, signal, () => api.delete(address, deletion)),
  };
  options.pollTrigger = new Trigger(clock);
  rig.options = { ...options, kube };
  return rig;
}
