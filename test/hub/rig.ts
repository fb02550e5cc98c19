import { chmodSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { onTestFinished } from 'vitest';
import { ALL_AGENT_FEATURES } from '../../src/api/protocol/agent-features.js';
import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { openRemote } from '../../src/git/open.js';
import { Hub } from '../../src/hub/hub.js';
import { systemClock } from '../../src/runtime/clock.js';
import { writeHeartbeat } from '../../src/state/heartbeat.js';
import { LEDGER_REF, heartbeatRef, statusRef, workRef } from '../../src/state/refs.js';
import { writeReportTree, writeStatusCommit } from '../../src/state/status-branch.js';
import { readWorkCommit } from '../../src/state/work-branch.js';
import { commitFiles, git } from '../git/fixtures.js';
import { cluster, configMap, policy, yamlOf } from '../support/manifests.js';
import { initBare, withDirectPushes, withDirectReads } from './bare-repository.js';

export const INTERVAL_MS = 10_000;
export const pushesLedger = ({ updates }) => updates.some(({ ref }) => ref === LEDGER_REF);

/** Clusters a and b, each with one ConfigMap that holds this value. */
export const basics = (value = 'one') => [cluster('a'), cluster('b'), policy('all'), configMap('app', { value })];

/** When a hub of the rig starts real git. Its other requests go straight to the repository's files. */
const SHORTCUTS = { always: (remote) => remote, forPushes: withDirectReads, whenNeeded: withDirectPushes };

function intercepted(remote, around) {
  const call = (name, ...args) => {
    const proceed = (store = args[0]) => remote[name](store, ...args.slice(1));
    return around[name] ? around[name](proceed, ...args) : proceed();
  };
  const methods = ['listRefs', 'fetch', 'push'].map((name) => [name, (...args) => call(name, ...args)]);
  return { url: remote.url, ...Object.fromEntries(methods) };
}

/** A real bare repository for one test. The test plays the users, the agents and the clock. */
export class HubRig {
  store = new ObjectStore();
  time = Date.parse('2030-01-01T00:00:00Z');
  logs = [];
  usesGit = 'forPushes';

  /** A test that is not about git saves time with `{ usesGit: 'whenNeeded' }`. */
  static async create(options = {}) {
    const rig = Object.assign(new HubRig(), options);
    rig.path = mkdtempSync(join(tmpdir(), 'gitmada-hub-'));
    onTestFinished(() => rmSync(rig.path, { recursive: true, force: true }));
    initBare(rig.path);
    rig.remote = openRemote(rig.path);
    return rig;
  }

  /** A repository where `basics` has been pushed, and a hub has published it. */
  static async published(options = {}) {
    const rig = await HubRig.create(options);
    await rig.commit(basics());
    await rig.hub({ usesGit: 'whenNeeded' }).step();
    return rig;
  }

  git(...args) {
    return git(this.path, ...args);
  }

  refs() {
    return this.git('for-each-ref');
  }

  async tip(ref) {
    return (await withDirectReads(this.remote).listRefs([ref])).get(ref);
  }

  /**
   * A hub on this repository. `around` intercepts methods of its remote, each as `(proceed, ...arguments)`, and
   * `aroundOthers` those of the state repositories. `Class` may be the Hub of another release.
   */
  hub({
    around = {},
    aroundOthers = {},
    sleep = systemClock.sleep,
    usesGit = this.usesGit,
    Class = Hub,
    ...options
  } = {}) {
    const shortcut = SHORTCUTS[usesGit];
    const open = (url) => intercepted(shortcut(openRemote(url)), aroundOthers);
    const remote = { ...intercepted(shortcut(this.remote), around), open };
    const clock = { ...systemClock, now: () => this.time, elapsed: () => this.time, sleep };
    const logger = pino({}, { write: (line) => this.logs.push(JSON.parse(line)) });
    return new Class({ remote, branch: 'main', path: '.', intervalMs: INTERVAL_MS, clock, logger, ...options });
  }

  async force(ref, to) {
    const result = await withDirectPushes(this.remote).push(this.store, {
      updates: [{ ref, from: await this.tip(ref), to }],
    });
    if (!result.get(ref).ok) throw new Error(result.get(ref).reason);
    return to;
  }

  /** Force-pushes a parentless commit of these files. */
  forceFiles(ref, files, message = undefined) {
    return this.force(ref, commitFiles(this.store, files, [], message));
  }

  commit(objects) {
    return this.forceFiles('refs/heads/main', { 'all.yaml': typeof objects === 'string' ? objects : yamlOf(objects) });
  }

  /** Like `commit`, but as a child of the tip, for a host that refuses force-pushes. */
  async commitOnTop(objects) {
    const parents = [await this.tip('refs/heads/main')];
    return this.force('refs/heads/main', commitFiles(this.store, { 'all.yaml': yamlOf(objects) }, parents));
  }

  async ledger() {
    return (await new FleetReader(withDirectReads(this.remote)).read()).ledger;
  }

  async work(name) {
    const commit = await this.tip(workRef(name));
    await withDirectReads(this.remote).fetch(this.store, { wants: [commit], haves: [] });
    return readWorkCommit(this.store, commit);
  }

  /** The value in the ConfigMap of `basics`, on a cluster's work branch. */
  async value(name) {
    return (await this.work(name)).works.get('/ConfigMap/default/app')?.work.manifest.data.value;
  }

  /** Reports the cluster's work branch as applied. */
  async report(name, changes = {}) {
    const { stamp, works } = await this.work(name);
    const tree = writeReportTree(this.store, {
      cluster: name,
      agentVersion: 'test',
      features: ALL_AGENT_FEATURES,
      accepted: stamp,
      status: {},
      works: new Map([...works].map(([key, { id }]) => [key, { work: id, applied: true, health: 'Healthy' }])),
      deletions: [],
      ...changes,
    });
    await this.force(statusRef(name), writeStatusCommit(this.store, { tree, cluster: name, now: this.time }));
  }

  heartbeat(name) {
    return this.force(heartbeatRef(name), writeHeartbeat(this.store, name, this.time));
  }

  /** Has the host refuse updates of the refs that match a shell pattern. */
  protect(pattern) {
    mkdirSync(join(this.path, 'hooks'), { recursive: true });
    const hook = join(this.path, 'hooks', 'update');
    writeFileSync(hook, `#!/bin/sh\ncase "$1" in ${pattern}) exit 1;; esac\n`);
    chmodSync(hook, 0o755);
  }
}
