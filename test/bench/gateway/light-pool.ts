// A client that costs the hub what an agent does, and this machine much less. It signs in, long-polls with heartbeats,
// fetches and verifies each work commit, and pushes a signed report that all is healthy. It has no cluster.
import { setMaxListeners } from 'node:events';
import type { ClusterTips } from '../../../src/git/gateway-link.js';
import type { Remote } from '../../../src/git/remote.js';
import { ALL_AGENT_FEATURES } from '../../../src/api/protocol/agent-features.js';
import type { PublicKey } from '../../../src/crypto/ssh-keys.js';
import { systemClock as clock } from '../../../src/runtime/clock.js';
import { statusRef, workRef } from '../../../src/state/refs.js';
import { writeReportTree, writeStatusCommit } from '../../../src/state/status-branch.js';
import { distrust, signingStore } from '../../../src/state/trust.js';
import { type WorkSnapshot, readWorkCommit } from '../../../src/state/work-branch.js';
import type { Site } from '../agents/agent-pool.js';
import { reportOf } from '../fleet/reports.js';

const RETRY_WITHIN_MS = 8000;

/** The last commit that any client parsed. Most of its Works are the next one's too. */
let parsed: WorkSnapshot | undefined;

class LightAgent {
  readonly name: string;
  readonly stop = new AbortController();
  applies = 0;
  /** As much of a ModelCluster as the benchmark reads. */
  readonly cluster = {
    get: (key: string) => this.#accepted?.works.get(key)?.work.manifest,
    onWrite: (listener: (write) => void) => (this.#onWrite = listener),
  };
  readonly #store;
  #onWrite: (write) => void;
  #accepted: WorkSnapshot | undefined;
  #reported: ClusterTips = {};

  constructor(readonly site: Site) {
    this.name = site.name;
    this.#store = signingStore({ signing: () => site.key });
    setMaxListeners(0, this.stop.signal);
  }

  /** Throws at the first failure. */
  async run(remote: Remote, hubKey: PublicKey): Promise<void> {
    const { signal } = this.stop;
    const refs = await remote.listRefs([workRef(this.name), statusRef(this.name)], signal);
    let tips: ClusterTips = { work: refs.get(workRef(this.name)), status: refs.get(statusRef(this.name)) };
    for (;;) {
      if (tips.work !== undefined && tips.work !== this.#accepted?.commit)
        await this.#accept(remote, tips.work, hubKey);
      if (tips.work !== this.#reported.work || tips.status !== this.#reported.status)
        tips = this.#reported = { ...tips, status: await this.#report(remote, tips.status) };
      const holdMs = 1000 * (this.#accepted?.settings.heartbeatSeconds ?? 8);
      tips = await remote.gateway.poll({ known: tips, holdMs, heartbeat: { hasCurrentReport: true } }, signal);
    }
  }

  async #accept(remote: Remote, commit: string, hubKey: PublicKey): Promise<void> {
    const [store, before] = [this.#store, this.#accepted];
    await remote.fetch(store, { wants: [commit], haves: before ? [before.commit] : [] }, this.stop.signal);
    const problem = distrust(store.read(commit).data, [hubKey]);
    if (problem) throw new Error(problem.message);
    this.#accepted = parsed = readWorkCommit(store, commit, before ?? parsed);
    for (const [key, { id, work }] of parsed.works) {
      if (before?.works.get(key)?.id === id) continue;
      this.applies++;
      this.#onWrite({ verb: 'apply', key, after: work.manifest });
    }
  }

  async #report(remote: Remote, from: string | undefined): Promise<string> {
    const [store, ref, now] = [this.#store, statusRef(this.name), Date.now()];
    const tree = writeReportTree(store, { ...reportOf(this.#accepted), features: ALL_AGENT_FEATURES });
    if (from !== undefined) await remote.fetch(store, { wants: [from], haves: [] }, this.stop.signal);
    const to = writeStatusCommit(store, { tree, cluster: this.name, previous: from, now, serial: now });
    const result = (await remote.push(store, { updates: [{ ref, from, to }] }, this.stop.signal)).get(ref);
    if (!result.ok) throw new Error(result.reason);
    return to;
  }
}

/** Light clients in this process, in the shape of an AgentPool. */
export class LightPool {
  readonly members: LightAgent[];
  readonly warnings: string[] = [];

  constructor(sites: readonly Site[]) {
    this.members = sites.map((site) => new LightAgent(site));
  }

  start(remoteOf: (site) => Remote, hubKey: PublicKey, gapMs: number): void {
    this.members.forEach(async (member, index) => {
      const { signal } = member.stop;
      await clock.sleep(index * gapMs);
      const remote = remoteOf(member.site);
      for (; !signal.aborted; await clock.sleep(Math.random() * RETRY_WITHIN_MS, signal))
        await member.run(remote, hubKey).catch(({ message }) => signal.aborted || this.warnings.push(message));
    });
  }
}
