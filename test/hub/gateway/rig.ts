import { setImmediate as nextTurn } from 'node:timers/promises';
import { pino } from 'pino';
import { ALL_AGENT_FEATURES } from '../../../src/api/protocol/agent-features.js';
import { generateSigningKey, parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { GitError } from '../../../src/git/errors.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { planPack } from '../../../src/git/pack/plan.js';
import { NO_ATOMIC_PUSHES } from '../../../src/git/remote.js';
import { Hub } from '../../../src/hub/hub.js';
import { STATE_REF } from '../../../src/state/refs.js';
import { StateTreeReader } from '../../../src/state/state-branch.js';
import { writeReportTree, writeStatusCommit } from '../../../src/state/status-branch.js';
import { signingStore } from '../../../src/state/trust.js';
import { readWorkCommit } from '../../../src/state/work-branch.js';
import { MemoryRepository } from '../../simulation/model/repository.js';
import { cluster, configMap, policy, yamlOf } from '../../support/manifests.js';

export const INTERVAL_MS = 10_000;
export const newKey = () => parseSigningKey(generateSigningKey('').privateText);
export const [hubKey, agentKey] = [newKey(), newKey()];
export const keysOf = (own) => ({ signing: () => own, hub: () => [own.publicKey] });
export const APP = '/ConfigMap/default/app';
export const codes = ({ diagnostics }) => diagnostics.map(({ code }) => code);

/** The heartbeat is so long that no cluster falls silent in a test. */
export const member = (name, keys = [agentKey]) =>
  cluster(name, {
    annotations: {
      'gitmada.io/agent-keys': keys.map(({ publicKey }) => publicKey).join('\n'),
      'gitmada.io/heartbeat': '1h',
    },
  });

export const source = (value = 'one', clusters = [member('a'), member('b')], pushesPerMinute = 6) => [
  {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Fleet',
    metadata: { name: 'fleet' },
    spec: { gateway: 'https://gateway.example.com', pushesPerMinute },
  },
  ...clusters,
  policy('all'),
  configMap('app', { value }),
];

export const claim = (changes = {}) => ({ share: { id: 's1', state: 'Claimed', uid: 'u1', ...changes } });

/** A gateway fleet on a git host in memory. The test plays the users, the agents, the host's faults and the clock. */
export class GatewayRig {
  repo = new MemoryRepository('https://git.example.com/fleet.git');
  time = Date.parse('2030-01-01T00:00:00Z');
  logs = [];
  /** Every push that reached the host: its time and its refs. */
  pushes = [];
  listings = 0;
  isDown = false;
  isAtomic = true;
  isPushHanging = false;
  /** The version of the repository that listings show, if they lag. */
  laggingAt = undefined;
  /** Takes the place of the next push, as `(deliver) => results`. */
  onNextPush = undefined;
  /** Returns the host's message if it refuses these objects. */
  hook: (objects, updates) => string | undefined = () => undefined;
  clock = {
    now: () => this.time,
    elapsed: () => this.time,
    random: () => (this.#draws = (this.#draws + 0.37) % 1),
    sleep: (ms, signal) =>
      new Promise((resolve) => {
        const timer = { at: this.time + ms, resolve };
        this.#timers.add(timer);
        signal?.addEventListener('abort', () => (this.#timers.delete(timer), resolve(undefined)));
      }),
  };
  #draws = 0;
  #timers = new Set();
  #loops = new Map();

  /** A fleet whose hub has published `objects`, and has been idle for a minute. */
  static async running(objects = source()) {
    const rig = new GatewayRig();
    rig.commit(objects);
    const hub = rig.hub();
    await rig.run(61_000, hub);
    return { rig, hub, gateway: hub.gateway };
  }

  get remote() {
    const { repo } = this;
    const direct = repo.remote('hub');
    const check = () => {
      if (this.isDown) throw new GitError('Unreachable', 'The host is down.');
    };
    return {
      url: repo.url,
      open: () => this.remote,
      listRefs: async (names) => (this.listings++, check(), repo.listRefs(names, this.laggingAt)),
      fetch: async (store, request) => (check(), direct.fetch(store, request)),
      push: async (store, request) => {
        check();
        const { updates } = request;
        const refuse = (reason) => new Map(updates.map(({ ref }) => [ref, { ok: false, reason }]));
        if (!this.isAtomic && updates.length > 1) return refuse(NO_ATOMIC_PUSHES);
        this.pushes.push({ at: this.time, refs: updates.map(({ ref }) => ref.split('/').at(-1)) });
        const objects = [...planPack(store, request).objects.values()];
        const reason = this.hook(
          objects,
          updates.map((each) => ({ ...each, commit: each.to && store.readCommit(each.to) })),
        );
        if (reason) return refuse(reason);
        const [deliver, instead] = [repo.preparePush('hub', store, request), this.onNextPush];
        this.onNextPush = undefined;
        return instead ? instead(deliver) : deliver();
      },
    };
  }

  hub(options = {}) {
    const loop = { dueAt: this.time, endedAt: -Infinity, last: undefined, errors: [], step: undefined };
    const hub = new Hub({
      remote: this.remote,
      branch: 'main',
      path: '.',
      intervalMs: INTERVAL_MS,
      keys: keysOf(hubKey),
      gateway: {},
      wake: (ms = 0) => (loop.dueAt = Math.min(loop.dueAt, (loop.step ? this.time : loop.endedAt) + ms)),
      clock: this.clock,
      logger: pino({}, { write: (line) => this.logs.push(JSON.parse(line)) }),
      ...options,
    });
    this.#loops.set(hub, loop);
    return hub;
  }

  /** The result of the hub's last step, and the errors of all that failed. */
  loopOf(hub) {
    return this.#loops.get(hub);
  }

  /** Lets time pass while these hubs take their steps, as `poll` would have them. */
  async run(ms, ...hubs) {
    const end = this.time + ms;
    for (let turns = 0; ; turns++) {
      if (turns > 5000) throw new Error('The hub never rests.');
      for (const hub of hubs) this.#stepIfDue(hub);
      // Loading a source takes real turns of the event loop.
      do await nextTurn();
      while (this.#timers.size === 0 && !this.isPushHanging && hubs.some((hub) => this.loopOf(hub).step));
      for (let count = 0; count < 5; count++) await nextTurn();
      const idle = hubs.map((hub) => this.loopOf(hub)).filter(({ step }) => !step);
      const next = Math.min(...idle.map(({ dueAt }) => dueAt), ...[...this.#timers].map(({ at }) => at));
      if (next > end) return void (this.time = end);
      this.time = Math.max(this.time, next);
      for (const timer of this.#timers) if (timer.at <= this.time && this.#timers.delete(timer)) timer.resolve();
    }
  }

  /** As when every process is killed. */
  forgetTimers() {
    this.#timers.clear();
  }

  /** Makes the next push hang. The result lets it land, and be answered. */
  holdNextPush() {
    let release;
    this.onNextPush = async (deliver) => {
      this.isPushHanging = true;
      await new Promise((resolve) => (release = resolve));
      this.isPushHanging = false;
      return deliver();
    };
    return () => release();
  }

  /** Makes the next push fail without an answer. The result lets it land late. */
  loseNextPush() {
    let late;
    this.onNextPush = (deliver) => {
      late = deliver;
      throw new GitError('Unreachable', 'The connection was reset.');
    };
    return () => late();
  }

  #stepIfDue(hub) {
    const loop = this.loopOf(hub);
    if (loop.step || loop.dueAt > this.time) return;
    loop.dueAt = Infinity;
    loop.step = hub
      .step()
      .then(
        (step) => (loop.last = step).wakeAt,
        (error) => void loop.errors.push(error),
      )
      .then((wakeAt = Infinity) => {
        Object.assign(loop, { step: undefined, endedAt: this.time });
        loop.dueAt = Math.min(loop.dueAt, wakeAt, this.time + INTERVAL_MS);
      });
  }

  /** Pushes a source, and sends the webhook to these hubs. */
  commit(objects, ...hubs) {
    this.repo.commit('refs/heads/main', { 'all.yaml': typeof objects === 'string' ? objects : yamlOf(objects) });
    for (const hub of hubs) {
      hub.expectPush();
      this.loopOf(hub).dueAt = this.time;
    }
  }

  /** What the host has for a cluster. */
  stored(name) {
    const tip = this.repo.refs.get(STATE_REF);
    return tip && new StateTreeReader().read(this.repo.store, tip).get(name);
  }

  read() {
    return new FleetReader(this.repo.remote('reader'), { keys: { hub: () => [hubKey.publicKey] } }).read();
  }

  /** The most pushes that any minute has had. */
  get busiestMinute() {
    const times = this.pushes.map(({ at }) => at);
    return Math.max(...times.map((start) => times.filter((at) => at >= start && at < start + 60_000).length));
  }
}

/** The value in the ConfigMap of `source` that the gateway serves to a cluster. */
export const valueOn = (gateway, name) =>
  readWorkCommit(gateway.store, gateway.tipsOf(name).work).works.get(APP)?.work.manifest.data.value;

let serial = 0;

/** Reports a cluster's work commit as applied. `result` is set once the gateway has answered. */
export function report(
  gateway,
  name,
  entry = {},
  { key = agentKey, signal = undefined, files = undefined, ...header } = {},
) {
  const store = key ? signingStore({ signing: () => key }) : new ObjectStore();
  const { work, status: from } = gateway.tipsOf(name);
  const { stamp, works } = readWorkCommit(gateway.store, work);
  const tree =
    files?.(store) ??
    writeReportTree(store, {
      cluster: name,
      agentVersion: 'test',
      features: ALL_AGENT_FEATURES,
      accepted: stamp,
      status: {},
      works: new Map(
        [...works].map(([key, { id }]) => [key, { work: id, applied: true, health: 'Healthy', ...entry }]),
      ),
      deletions: [],
      ...header,
    });
  const to = writeStatusCommit(store, { tree, cluster: name, previous: undefined, now: 0, serial: ++serial });
  const objects = new Map([...store.reachable([to])].map((oid) => [oid, store.read(oid)]));
  const sent = { commit: to, result: undefined, answer: undefined };
  sent.answer = gateway.pushStatus(name, { from, to, objects }, signal ?? new AbortController().signal).then(
    (result) => (sent.result = result),
    (error) => (sent.result = error),
  );
  return sent;
}
