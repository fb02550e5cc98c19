// A real hub and a real agent on a model cluster, in virtual time. The test plays the operator and the faults.
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { pino } from 'pino';
import { onTestFinished, vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { refsOf, sameTips } from '../../../src/agent/gateway/tips.js';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { GitError } from '../../../src/git/errors.js';
import { Hub } from '../../../src/hub/hub.js';
import { poll } from '../../../src/runtime/poll.js';
import { Trigger } from '../../../src/runtime/trigger.js';
import { moveWaits } from '../../../src/status/features/moves.js';
import { clock } from '../../agent/timer-clock.js';
import { ModelCluster } from '../../simulation/model/cluster.js';
import { MemoryRepository } from '../../simulation/model/repository.js';
import { cluster, configMap, job, policy, yamlOf } from '../../support/manifests.js';
import { agentKey, hubKey, keysOf } from '../gateway/rig.js';

export const SOURCE = 'https://git.example.com/fleet.git';
export const STATE = 'https://git.example.com/state.git';
export const GATEWAY = 'https://gateway.example.com';

/** The hub can always reach its own gateway, so it counts the cluster's silence. */
const probe = async () => undefined;

export class MoveRig {
  repos = new Map([SOURCE, STATE].map((url) => [url, new MemoryRepository(url)]));
  cluster = new ModelCluster({ clock, newId: randomUUID });
  /** The addresses that the site cannot use. */
  blocked = new Set<string>();
  /** The name of the Job of each pod that has started. */
  started: string[] = [];
  logs = [];
  /** What the next `commit` has. */
  spec = {};
  annotations = {};
  objects = [configMap('app', {})];
  hub;
  stopHub;
  stopAgent;
  #agents = 0;
  #reader = new FleetReader(this.#plain(SOURCE, 'reader'));

  /** A fleet of one cluster, which runs the Job `first` and whose agent was given its state repository. */
  static async running(spec: { stateRepo?: string; gateway?: string } = {}, annotations = {}) {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const rig = Object.assign(new MoveRig(), { annotations });
    rig.cluster.onPod(({ event, pod }) => event === 'Started' && rig.started.push(pod.metadata.labels.task));
    rig.objects.push(job('first'));
    rig.commit(spec);
    rig.startHub();
    rig.startAgent(spec.gateway ?? spec.stateRepo ?? SOURCE);
    await rig.until(() => rig.started.length === 1);
    return rig;
  }

  commit(spec = this.spec) {
    this.spec = spec;
    const fleet = { apiVersion: 'gitmada.io/v1alpha1', kind: 'Fleet', metadata: { name: 'fleet' }, spec };
    const annotations = { 'gitmada.io/agent-keys': agentKey.publicKey, ...this.annotations };
    const text = yamlOf(fleet, cluster('a', { annotations }), policy('all'), this.objects);
    this.repos.get(SOURCE).commit('refs/heads/main', { 'all.yaml': text });
  }

  addJob(name) {
    this.objects.push(job(name));
    this.commit();
  }

  startHub(options = {}) {
    this.stopHub?.();
    const [signal, trigger] = [this.#signal((stop) => (this.stopHub = stop)), new Trigger(clock)];
    const hub = (this.hub = new Hub({
      ...{ remote: this.#plain(SOURCE, 'hub'), branch: 'main', path: '.', keys: keysOf(hubKey), gateway: { probe } },
      ...{ intervalMs: 5000, clock, signal, logger: this.#logger(), wake: (ms) => trigger.fire(ms) },
      ...options,
    }));
    const step = async () => ((await hub.step(signal)).wakeAt ?? Infinity) - clock.now();
    void poll(step, { intervalMs: 5000, clock, signal, trigger, onError: (error) => this.logs.push({ error }) });
  }

  /** The agent has no state folder. Call `stopAgent` first, unless this one is a standby. */
  startAgent(url) {
    const agent = this.newAgent(url);
    void agent.run(this.#signal((stop) => (this.stopAgent = stop)));
    return agent;
  }

  newAgent(url) {
    const [name, random] = [`agent-${++this.#agents}`, 0.5 + this.#agents / 1e9];
    const open = (each) => ({ ...this.#throughFirewall(each, name), open });
    return new Agent({
      ...{ cluster: 'a', namespace: 'default', kube: this.cluster.api(name), remote: open(url), intervalMs: 5000 },
      ...{ clock: { ...clock, random: () => random }, logger: this.#logger() },
      keys: { signing: () => agentKey, hub: () => [hubKey.publicKey] },
    });
  }

  async restartAgent(url, { isRebuilt = false } = {}) {
    this.stopAgent();
    await this.pass(1);
    if (isRebuilt) this.cluster.wipe();
    return this.startAgent(url);
  }

  async pass(seconds) {
    for (let left = seconds; left > 0; left--) {
      await vi.advanceTimersByTimeAsync(1000);
      this.cluster.settle();
    }
  }

  async until(condition, seconds = 200) {
    for (let left = seconds; !(await condition()); left--) {
      if (left === 0) throw new Error(`Gave up at ${JSON.stringify([await this.member(), this.logs.slice(-8)])}`);
      await this.pass(1);
    }
  }

  read() {
    return this.#reader.read();
  }

  async member() {
    return (await this.read()).ledger?.members.get('a');
  }

  /** The reason that `gitmada status` gives for the move. */
  async reason() {
    const { ledger, reports } = await this.read();
    return moveWaits(ledger, reports)[0]?.reason;
  }

  settledOn(stateRepo, seconds = undefined) {
    return this.until(async () => {
      const member = await this.member();
      return member.stateRepo === stateRepo && !member.move && !member.movedFrom;
    }, seconds);
  }

  /** The cluster's refs in a repository. */
  refsIn(url) {
    return [...this.repos.get(url).refs.keys()]
      .flatMap((ref) => /(work|status|heartbeat)\/a$/.exec(ref)?.[1] ?? [])
      .sort();
  }

  #signal(keep) {
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    onTestFinished(() => controller.abort());
    keep(() => controller.abort());
    return controller.signal;
  }

  #logger() {
    return pino({ base: undefined, timestamp: false }, { write: (line) => this.logs.push(JSON.parse(line)) });
  }

  #plain(url, actor) {
    return { ...this.repos.get(url).remote(actor), open: (other) => this.#plain(other, actor) };
  }

  #throughFirewall(url, actor) {
    const remote = this.repos.has(url) ? this.#plain(url, actor) : this.#gateway(url);
    const check = () => {
      if (this.blocked.has(url)) throw new GitError('Unreachable', `${url} cannot be reached.`);
    };
    const guard =
      (call) =>
      async (...args) => {
        check();
        return call(...args);
      };
    const git = Object.fromEntries(['listRefs', 'fetch', 'push'].map((name) => [name, guard(remote[name])]));
    return { url, ...git, gateway: remote.gateway && { poll: guard(remote.gateway.poll) } };
  }

  #gateway(url) {
    const service = () => {
      const { gateway } = this.hub;
      if (!gateway?.isReady) throw new GitError('Unreachable', 'HTTP 503.');
      if (!gateway.keysOf('a')) throw new GitError('Unauthorized', 'The gateway does not serve this cluster.');
      return gateway;
    };
    return {
      listRefs: (names) => new Map([...refsOf('a', service().tipsOf('a'))].filter(([ref]) => names.includes(ref))),
      fetch(store, { wants }) {
        if (!wants.every((want) => service().commitsOf('a').includes(want))) throw new GitError('MissingObject', 'No.');
        for (const want of wants) store.adoptCommit(service().store, want);
      },
      async push(store, { updates: [{ ref, from, to }] }, signal) {
        const objects = new Map([...store.reachable([to])].map((oid) => [oid, store.read(oid)]));
        return new Map([[ref, await service().pushStatus('a', { from, to, objects }, signal)]]);
      },
      gateway: {
        async poll({ known, holdMs, heartbeat }, signal) {
          if (heartbeat) service().heartbeat('a', heartbeat);
          const changed = new AbortController();
          const unwatch = service().watch('a', () => changed.abort());
          if (holdMs > 0 && sameTips(known, service().tipsOf('a'))) await clock.sleep(holdMs, changed.signal);
          unwatch();
          signal.throwIfAborted();
          return service().tipsOf('a');
        },
      },
      url,
    };
  }
}
