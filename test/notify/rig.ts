import { onTestFinished, vi } from 'vitest';
import { ClusterSet } from '../../src/api/ledger/cluster-set.js';
import { decide } from '../../src/decide/decide.js';
import { hashObject } from '../../src/git/objects/codec.js';
import { linesOf } from '../../src/notify/messages.js';
import { Notifications } from '../../src/notify/notifications.js';
import { NOTIFICATIONS_REF } from '../../src/state/refs.js';
import { LightAbortController } from '../simulation/loading/abort.js';
import { MemoryRepository } from '../simulation/model/repository.js';
import { Process } from '../simulation/runtime/process.js';
import { Random } from '../simulation/runtime/random.js';
import { MINUTE, SECOND, START_TIME, Scheduler } from '../simulation/runtime/scheduler.js';
import { JobFleet } from '../support/job-fleet.js';
import { cluster, clusterPolicy } from '../support/manifests.js';

export { MINUTE, SECOND };
export const SIGNING_KEY = `whsec_${Buffer.alloc(32, 7).toString('base64')}`;
const POLL_MS = 10 * SECOND;

export const notifier = (name = 'ops', spec = {}) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Notifier',
  metadata: { name },
  spec: { type: 'Webhook', hubFiles: name, ...spec },
});

export const CRASH = { health: 'Unhealthy', reason: 'CrashLoopBackOff', message: 'Container main exits with code 1' };
export const ROLLING = { health: 'Unhealthy', reason: 'RollingOut', message: 'Pods are starting' };

/** Every commit has an id, as in a real fleet. */
class PinnedFleet extends JobFleet {
  #commits = 0;
  #tree;

  decide() {
    const tree = [...this.pastSources].find(([, source]) => source === this.loaded.source)[0];
    if (tree !== this.#tree) [this.#tree, this.#commits] = [tree, this.#commits + 1];
    this.pin = { commit: hashObject('blob', String(this.#commits)), tree };
    const { loaded, pin, pastSources, reports, heartbeatStates, now, ledger, refused } = this;
    const inputs = { ...loaded, pin, pastSources, reports, heartbeatStates, now, ledger, refused };
    this.decision = decide({ ...inputs, forkPoint: ledger.source?.commit }, this.cache);
    this.ledger = this.decision.ledger;
    return this.decision;
  }
}

/** Real decisions and real `Notifications` on a virtual clock. The test plays the agents and the receivers. */
export class NotifyRig {
  scheduler = new Scheduler();
  repository = new MemoryRepository();
  fleet = new PinnedFleet();
  /** The requests that a receiver took, and all that were made. */
  received = [];
  requests = [];
  logs = [];
  pushes = 0;
  files = {};
  /** Decides what a receiver does with a request. */
  answer = () => undefined;
  #view;
  #taken = 0;
  #hubs = 0;

  /** A healthy fleet, whose Notifiers have sent their greetings. */
  static async of(clusters, objects, { notifiers = [notifier()], hubs = 1, ...options } = {}) {
    vi.stubGlobal('AbortController', LightAbortController);
    onTestFinished(() => void vi.unstubAllGlobals());
    const rig = new NotifyRig();
    rig.repository.onRef(({ ref }) => ref === NOTIFICATIONS_REF && rig.pushes++);
    rig.clusters = clusters.map((each) => (typeof each === 'string' ? cluster(each) : each));
    rig.notifiers = notifiers;
    await rig.commit();
    rig.report();
    await rig.commit(...objects);
    rig.report();
    rig.hubs = Array.from({ length: hubs }, () => rig.startHub(options));
    await rig.pass(MINUTE);
    rig.greetings = rig.take();
    return rig;
  }

  get names() {
    return this.fleet.status.clusters.names;
  }

  async commit(...objects) {
    this.objects = objects;
    const hasPolicy = objects.flat().some(({ kind }) => kind.endsWith('PropagationPolicy'));
    await this.fleet.commit(this.clusters, this.notifiers, hasPolicy ? [] : clusterPolicy('all'), ...objects);
    this.decide();
  }

  decide() {
    const { fleet } = this;
    fleet.now = START_TIME + this.scheduler.now;
    fleet.decide();
    const { ledger, reports, loaded } = fleet;
    this.#view = {
      ledger,
      reports: new Map(reports),
      unreadable: new Map(),
      outages: new Map(),
      source: loaded.source,
    };
  }

  /** Has clusters report every Work as healthy, except as `changes` says by name, or for all under `*`. */
  report(changes = {}, clusters = this.names) {
    const about = ({ manifest, share }, name) => ({
      share: this.fleet.shareReports.get(`${name} ${share?.id}`),
      ...(changes[manifest.metadata.name] ?? changes['*']),
    });
    for (const name of clusters) this.fleet.report(name, { about: (work) => about(work, name) });
    this.decide();
  }

  setSilent(clusters, isSilent = true) {
    for (const name of ClusterSet.of(clusters).names)
      this.fleet.heartbeatStates.set(name, { silent: isSilent, commit: hashObject('blob', `${this.scheduler.now}`) });
    this.decide();
  }

  #notifications(process, { remote = (plain) => plain, ...options }) {
    const log = (level, own) => (fields, text) =>
      this.logs.push({ level, ...own, ...(text ? fields : {}), text: text ?? fields });
    const loggerOf = (own) => ({
      info: log('info', own),
      warn: log('warn', own),
      error: log('error', own),
      child: loggerOf,
    });
    const later = () => new Promise((resolve) => process.after(20, resolve));
    const direct = this.repository.remote('hub');
    const slow = ['listRefs', 'fetch', 'push'].map((name) => [
      name,
      (...args) => later().then(() => direct[name](...args)),
    ]);
    return new Notifications({
      remote: remote({ url: direct.url, ...Object.fromEntries(slow) }),
      clock: process.clock,
      logger: loggerOf({}),
      isOnce: false,
      files: async (name) => {
        const [base, key] = name.split('.');
        return name in this.files
          ? this.files[name]
          : { url: `https://${base}.invalid/hook`, 'signing-key': SIGNING_KEY }[key];
      },
      post: async ({ url }, { body, headers, onTime }, signal) => {
        await later();
        onTime?.(START_TIME + this.scheduler.now);
        const request = {
          to: url.host.split('.')[0],
          body: JSON.parse(body),
          headers,
          at: this.scheduler.now,
          process,
          signal,
        };
        this.requests.push(request);
        const failure = await this.answer(request);
        if (!failure) this.received.push(request);
        return failure;
      },
      ...options,
    });
  }

  /** Returns the hub's process. `view` can replace what the hub sees. */
  startHub({ skewMs = 0, view = (latest) => latest, ...options } = {}) {
    const process = new Process(this.scheduler, new Random(++this.#hubs, 'hub'), () => skewMs);
    const notifications = this.#notifications(process, options);
    const poll = () => {
      const seen = view(this.#view);
      if (seen) notifications.observe({ view: seen }, [], process.clock.elapsed());
      if (!process.stopping.signal.aborted) process.after(POLL_MS, poll);
    };
    void notifications.run(process.stopping.signal).then(() => (process.stoppedAt = this.scheduler.now));
    process.after(1, poll);
    return Object.assign(process, { notifications });
  }

  /** As `hub --once`. Returns how long it took. */
  async runOnce(options = {}) {
    const process = new Process(this.scheduler, new Random(this.scheduler.now, 'once'), () => 0);
    const notifications = this.#notifications(process, { isOnce: true, ...options });
    notifications.observe({ view: this.#view }, [], 0);
    let tookMs;
    void notifications.flush(process.stopping.signal).then(() => (tookMs = process.clock.elapsed()));
    await this.scheduler.runFor(
      10 * MINUTE,
      () => undefined,
      () => tookMs !== undefined,
    );
    process.alive = false;
    return tookMs;
  }

  pass(ms) {
    return this.scheduler.runFor(ms, () => undefined);
  }

  /** The messages that generic webhooks have taken since the last call. */
  take() {
    const fresh = this.received.slice(this.#taken).filter(({ body }) => body.data);
    this.#taken = this.received.length;
    return fresh.map(({ body: { data } }) => ({ ...data, lines: linesOf(data) }));
  }

  /** Lets time pass, and returns the titles of the new messages. Commits' ids are left out. */
  async titlesAfter(ms) {
    await this.pass(ms);
    return this.take().map(({ title }) => title.replace(/Commit [\da-f]{10}/, 'Commit'));
  }
}
