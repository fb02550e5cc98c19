import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { canonicalJson } from '../../src/base/json.js';
import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { startSandbox } from '../../src/sandbox/sandbox.js';
import { cloneWorkingCopy } from '../../src/sandbox/working-copy.js';
import { listRows } from '../../src/status/get/listing.js';
import { readFleet } from '../../src/status/read/read-fleet.js';
import { leaseControlPlane } from './control-planes/lease.js';
import { gitmada } from './gitmada.js';
import { yamlOf } from './manifests.js';
import { openCachedRemote, startCachedGitServer } from './cached-git.js';

/**
 * A sandbox with a hub and agents, and a user's clone of its repository, in which `clusters/NAME.yaml` is committed.
 * Start one in `beforeAll` and stop it in `afterAll`.
 */
export class LiveFleet {
  /**
   * Each member is a name or a `SandboxMember`. `options` are `SandboxOptions`. Control planes are leased from the
   * pool.
   */
  static async start(members, options = {}) {
    const fleet = new LiveFleet();
    fleet.dir = mkdtempSync(join(tmpdir(), 'gitmada-fleet-'));
    try {
      fleet.sandbox = await startSandbox({
        dir: fleet.dir,
        members: members.map((member) => (typeof member === 'string' ? { name: member } : member)),
        interval: '400ms',
        // No keys by default, because most tests write their own Clusters, and tests of keys generate their own.
        // Agents cannot sign in to a gateway without keys.
        keys: options.gateway ?? false,
        controlPlane: leaseControlPlane,
        gitServer: startCachedGitServer,
        ...options,
      });
      fleet.copy = await cloneWorkingCopy(fleet.sandbox.repo.cloneUrl, join(fleet.dir, 'copy'));
    } catch (error) {
      await fleet.stop();
      throw error;
    }
    // Reads the repository by its path, so that reading works while the git server is paused.
    fleet.reader = new FleetReader(openCachedRemote(fleet.sandbox.repo.path));
    return fleet;
  }

  member(name) {
    return this.sandbox.member(name);
  }

  /**
   * Commits and pushes, and returns the commit id. Each file is text, an object, a list of objects, or null to delete
   * it.
   */
  commit(files, message = 'Change the fleet') {
    const texts = Object.entries(files).map(([path, content]) => [
      path,
      content === null || typeof content === 'string' ? content : yamlOf(content),
    ]);
    return this.copy.commit(message, Object.fromEntries(texts));
  }

  /** Runs the built `gitmada` in the clone, with the repository and its token set. Returns `{code, stdout, stderr}`. */
  gitmada(args, env = {}) {
    const { url, token } = this.sandbox.repo;
    return gitmada(args, { cwd: this.copy.dir, env: { GITMADA_REPO: url, GITMADA_TOKEN: token, ...env } });
  }

  /**
   * The parsed output of `gitmada get ARGS -o json`. Each call starts a process, so poll with `list` or `view` instead.
   */
  async get(...args) {
    const { code, stdout, stderr } = await this.gitmada(['get', ...args, '-o', 'json']);
    if (code !== 0) throw new Error(`gitmada get ${args.join(' ')} ended with ${code}: ${stderr}`);
    return JSON.parse(stdout);
  }

  /** The ledger, reports and source as they are now, read in this process. Do not overlap calls. */
  read() {
    return readFleet(this.reader);
  }

  /** The items of `gitmada get WHAT`, read in this process. */
  async list(what, cluster = undefined) {
    const rows = listRows(what, { ...(await this.read()), now: Date.now(), cluster });
    return rows.map(({ view }) => JSON.parse(canonicalJson(view)));
  }

  async view(what, name) {
    return (await this.list(what)).find(({ metadata }) => metadata.name === name);
  }

  /** An object or list in a member, by its API path, or undefined if there is none. */
  async live(member, path) {
    const { status, body } = await this.member(member).request('GET', path);
    if (status !== 200 && status !== 404) throw new Error(`GET ${path} in ${member} gave ${status}`);
    return status === 200 ? body : undefined;
  }

  /** Polls until `condition` returns a truthy value, and returns that value. An exception counts as "not yet". */
  async until(what, condition, timeoutMs = 90_000) {
    for (const deadline = performance.now() + timeoutMs; ; await delay(250)) {
      let cause;
      try {
        const result = await condition();
        if (result) return result;
      } catch (error) {
        cause = error;
      }
      if (performance.now() > deadline) {
        throw new Error(`Gave up waiting until ${what}. ${cause?.message ?? ''}\n${await this.logs()}`, { cause });
      }
    }
  }

  /** Waits until the hub has accepted or refused a source commit. */
  decided(commit) {
    return this.until(`the hub has seen ${commit}`, async () => {
      const { source, refused } = (await this.read()).fleet.ledger;
      return (refused ?? source).commit === commit;
    });
  }

  /**
   * Waits until the hub has seen a commit, and each of the clusters has applied its Works and finished its deletions.
   */
  async applied(commit, clusters = this.sandbox.members.map(({ name }) => name)) {
    await this.decided(commit);
    await this.until(`${clusters.join(' and ')} applied ${commit}`, async () => {
      const { fleet } = await this.read();
      for (const cluster of clusters) {
        const items = [...fleet.ledger.bindings.values()].flatMap((binding) =>
          binding.released
            .filter((group) => group.clusters.has(cluster))
            .map((group) => ({ ...fleet.itemOf(binding, group, cluster), resource: binding.resource })),
        );
        const lagging = items.find(({ applied }) => !applied);
        if (lagging) throw new Error(JSON.stringify(lagging));
        const report = fleet.reportOf(cluster);
        if (!report || report.deletions.length > 0 || [...report.works].length !== items.length) return false;
      }
      return true;
    });
  }

  /** The write requests that a member's agent has made, except for Events and Leases. */
  async agentWrites(member) {
    return (await this.member(member).audit()).filter(
      ({ user, objectRef }) => user.username === 'gitmada-agent' && !['leases', 'events'].includes(objectRef?.resource),
    );
  }

  /** The last lines of the hub's and each agent's log. */
  async logs() {
    const daemons = [
      ['hub', this.sandbox.hub],
      ...this.sandbox.members.map(({ name }) => [`agent ${name}`, this.sandbox.agent(name)]),
    ];
    const tail = async (daemon) => ((await daemon?.log()) ?? '').split('\n').slice(-25).join('\n');
    return (await Promise.all(daemons.map(async ([name, daemon]) => `--- ${name}\n${await tail(daemon)}`))).join('\n');
  }

  async stop() {
    await this.sandbox?.stop();
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 3 });
  }
}
