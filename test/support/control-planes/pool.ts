import { mkdtemp, rm, truncate } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { clientAs } from '../../../src/sandbox/access.js';
import { LocalControlPlane } from '../../../src/sandbox/control-plane.js';
import { findPrograms } from '../../../src/sandbox/programs.js';
import { restoreSnapshot, takeSnapshot } from './etcd-snapshot.js';

/** An idle control plane uses 2% of a core and 400 MB, so a surplus is stopped. */
const MAX_IDLE = 3;
const RESET_ATTEMPTS = 20;
const RESET_PAUSE_MS = 250;

/**
 * Lends control planes, each to one user at a time, and starts one only when none is idle. The next user sees nothing of
 * the last: etcd is back as it was after the first start, the controllers are new processes, and the audit log is empty.
 */
export class ControlPlanePool {
  /** `{plane, dir, snapshot, groups}` by the API server's URL. */
  #entries = new Map();
  /** A promise for each returned control plane: of its entry once it is reset, or of undefined if the reset failed. */
  #idle = [];

  /** Returns the control plane's `access` and `auditLog`. The other methods take `access.url`. */
  async lease() {
    const { plane } = (await this.#reuse()) ?? (await this.#start());
    return { access: plane.access, auditLog: plane.auditLog };
  }

  async release(url) {
    const entry = this.#entries.get(url);
    if (this.#idle.length >= MAX_IDLE) return this.#discard(entry);
    this.#idle.push(
      reset(entry).then(
        () => entry,
        (error) => {
          console.warn(`The control plane at ${url} is not reused: ${error.message}`);
          return this.#discard(entry);
        },
      ),
    );
  }

  restartApiServer(url) {
    return this.#entries.get(url).plane.restartApiServer();
  }

  async wipe(url) {
    const entry = this.#entries.get(url);
    await entry.plane.wipe();
    entry.snapshot = await takeSnapshot(entry.plane.etcdUrl);
  }

  async stop() {
    await Promise.all(this.#idle.splice(0));
    await Promise.all([...this.#entries.values()].map((entry) => this.#discard(entry)));
  }

  async #reuse() {
    const entry = await this.#idle.shift();
    if (!entry) return undefined;
    await truncate(entry.plane.auditLog);
    await entry.plane.startControllers();
    return entry;
  }

  async #start() {
    const [dir, programs] = [await mkdtemp(join(tmpdir(), 'gitmada-pool-')), await findPrograms()];
    const plane = await LocalControlPlane.start({ name: 'pooled', dir, programs });
    const entry = { plane, dir, snapshot: await takeSnapshot(plane.etcdUrl), groups: await apiGroupsOf(plane) };
    this.#entries.set(plane.access.url, entry);
    return entry;
  }

  async #discard({ plane, dir }) {
    this.#entries.delete(plane.access.url);
    await plane.stop();
    await rm(dir, { recursive: true, force: true });
  }
}

/** The API server reacts to a restore, for example by dropping a deleted CRD's group, so this repeats until it is quiet. */
async function reset({ plane, snapshot, groups }) {
  await plane.stopControllers();
  await restoreSnapshot(plane.etcdUrl, snapshot);
  for (let attempt = 0; attempt < RESET_ATTEMPTS; attempt++) {
    await delay(RESET_PAUSE_MS);
    if ((await restoreSnapshot(plane.etcdUrl, snapshot)) && (await apiGroupsOf(plane)) === groups) return;
  }
  throw new Error('Its objects or API groups still differ from those after its first start.');
}

async function apiGroupsOf({ access }) {
  const client = clientAs(access, 'admin');
  const { groups } = await client.expect('GET', '/apis').finally(() => client.disconnect());
  return groups
    .map(({ name }) => name)
    .sort()
    .join();
}
