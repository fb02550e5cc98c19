import { ensure } from '../../../src/base/collections.js';
import { LEDGER_REF, STATE_REF, heartbeatRef, statusRef, workRef } from '../../../src/state/refs.js';
import { isAgent } from '../checks/journal.js';
import type { App, Fault } from '../history/history.js';
import type { ClusterSnapshot } from '../model/cluster.js';
import { RUN_MS } from '../model/deployment-pods.js';
import type { RepositorySnapshot } from '../model/repository.js';
import { SECOND } from '../runtime/scheduler.js';
import { addForeignAgent, upgradeAgent } from './extra-agents.js';
import { editByHand } from './hand-edits.js';
import type { Host } from './host.js';
import { OTHER_USER, type Site } from './site.js';
import { keyOfApp } from './source.js';
import type { World } from './world.js';

interface Backup {
  readonly repository: RepositorySnapshot;
  readonly clusters: ReadonlyMap<string, ClusterSnapshot>;
}

/** Injects faults. A method returns false if the fault had nothing to act on. */
export class Faults {
  readonly #backups: Backup[] = [];
  readonly #needsBackups: boolean;
  /** For each ref, the commits that agents have pushed to it. The `replay` fault picks from them. */
  readonly #pushed = new Map<string, string[]>();

  constructor(private readonly world: World) {
    this.#needsBackups = world.history.steps.some((step) => step.do.startsWith('restore'));
    world.stateRepository.onRef(
      ({ ref, to, actor }) => to && isAgent(actor) && ensure(this.#pushed, ref, () => []).push(to),
    );
  }

  /** Call before each step. */
  backUp(): void {
    if (!this.#needsBackups) return;
    const clusters = new Map([...this.world.sites].map(([name, { model }]) => [name, model.snapshot()]));
    this.#backups.push({ repository: this.world.repository.snapshot(), clusters });
  }

  inject(fault: Fault): boolean {
    const { hosts, sites, ingress } = this.world;
    if ('who' in fault) {
      const host = fault.who === 'hub' ? ingress?.holder?.host : hosts.find(({ name }) => name === fault.who);
      if (host) this.#atHost(host, fault);
      return host !== undefined;
    }
    if ('cluster' in fault) return sites.has(fault.cluster) && this.#atSite(sites.get(fault.cluster), fault);
    return this.#atService(fault);
  }

  #atService(fault: Exclude<Fault, { who: string } | { cluster: string }>): boolean {
    const { world } = this;
    const { ingress } = world;
    if (fault.do === 'gateway-down') return Boolean(ingress?.takeDown(fault));
    if (fault.do === 'split-brain') return Boolean(ingress?.split(fault));
    if (fault.do === 'change-leader') return Boolean(ingress?.changeLeader());
    if (!('seconds' in fault)) return this.#atRepository(fault);
    const how = fault.do === 'host-outage' ? fault.how : fault.do;
    world.outage = { how, until: world.scheduler.now + fault.seconds * SECOND };
    return true;
  }

  #backup(back: number): Backup {
    return this.#backups[Math.max(0, this.#backups.length - 1 - back)];
  }

  #atHost(host: Host, fault: Extract<Fault, { who: string }>): void {
    const ms = fault.seconds * SECOND;
    const until = this.world.scheduler.now + ms;
    if (fault.do === 'crash') host.kill(ms);
    else if (fault.do === 'terminate') host.terminate(ms);
    else if (fault.do === 'freeze' && host.process) host.process.frozenUntil = until;
    else if (fault.do === 'failpoint') host.failpoints.push({ ...fault });
    else if (fault.do === 'partition') host.partitions[fault.from] = { how: fault.how, until };
    else if (fault.do === 'stale-reads') host.staleUntil = until;
    else if (fault.do === 'miss-events') host.dropsEventsUntil = until;
    else if (fault.do === 'slow-loads') host.loadMs = ms;
    else if (fault.do === 'skew') host.skewMs = ms;
    else if (fault.do === 'wrong-clock') this.#runWithWrongClock(host, ms);
  }

  #runWithWrongClock(host: Host, skewMs: number): void {
    const restart = (ms: number) => {
      host.skewMs = ms;
      host.kill(SECOND);
    };
    restart(skewMs);
    this.world.scheduler.after(75 * SECOND, () => restart(0));
  }

  #atSite(site: Site, fault: Extract<Fault, { cluster: string }>): boolean {
    const { world } = this;
    const app = 'app' in fault && world.history.apps.find(({ name }) => name === fault.app);
    switch (fault.do) {
      case 'create-foreign':
        return Boolean(app) && site.createForeign(app);
      case 'drift':
        return Boolean(app) && site.drift(app);
      case 'edit-by-hand':
        return Boolean(app) && site.managed(app).length > 0 && editByHand(OTHER_USER, site.model, app, fault.how);
      case 'delete-by-hand':
        return Boolean(app) && site.deleteByHand(app);
      case 'make-unhealthy':
      case 'make-healthy':
        return Boolean(app) && site.setUnhealthy(app, fault.do === 'make-unhealthy');
      case 'flap':
        return Boolean(app) && (fault.crashes ? this.#crashLoop(site, app, fault) : this.#flap(site, app, fault));
      case 'die':
        site.setDead(true);
        return true;
      case 'replay':
        return world.isSigned && !world.branches.isOnGateway(site.name) && this.#replay(site);
      case 'repoint':
        return Boolean(world.ingress) && site.repoint(fault.to);
      case 'stall':
        site.stalledUntil = world.scheduler.now + fault.seconds * SECOND;
        return true;
      case 'admission':
        site.admission.break(fault);
        return true;
      case 'upgrade':
        return upgradeAgent(world, site, fault.flaw);
      case 'misplace-agent':
        return addForeignAgent(world, site, fault.reason);
      case 'compact':
        site.model.compact();
        site.model.endWatches();
        return true;
      case 'resync':
        site.resync();
        return true;
      case 'rewind-work': {
        const { stateRepository: repository } = world;
        const tip = repository.refs.get(workRef(site.name));
        if (!tip) return false;
        repository.setRef(workRef(site.name), repository.store.readCommit(tip).parents[0], 'nemesis');
        world.emit('rewind', [workRef(site.name)]);
        return true;
      }
      case 'wipe':
        site.model.wipe();
        if (fault.withAgents) site.disks.clear();
        // Two pods may both hold the Lease for a moment. Each learns of the other's objects from its next resync.
        else if (site.pods.length > 1) site.hasMissedEvents = true;
        if (fault.withAgents) for (const pod of site.pods) pod.kill(30 * SECOND);
        world.emit('cluster-reset', site);
        return true;
      case 'restore-cluster': {
        const snapshot = this.#backup(fault.back).clusters.get(site.name);
        if (!snapshot) return false;
        site.model.restore(snapshot);
        site.scheduleControllers();
        // An agent that keeps running, and keeps its Lease, notices the restore only at its next resync.
        site.hasMissedEvents = true;
        world.emit('cluster-reset', site);
        return true;
      }
    }
  }

  #flap(site: Site, app: App, { every, seconds }: Extract<Fault, { do: 'flap' }>): boolean {
    const changes = 2 * Math.floor(seconds / every / 2);
    for (let change = 0; change < changes; change++)
      this.world.scheduler.after(change * every * SECOND, () =>
        site.setUnhealthy(app, change % 2 === 0 && this.world.faulty),
      );
    return app.kind === 'Deployment';
  }

  #crashLoop(site: Site, app: App, { every, seconds }: Extract<Fault, { do: 'flap' }>): boolean {
    const { scheduler } = this.world;
    const [key, until] = [keyOfApp(app), scheduler.now + seconds * SECOND];
    const crash = () => {
      if (!this.world.faulty || scheduler.now > until) return void site.crashLoops.delete(key);
      site.setUnhealthy(app, true, 'Crash');
      scheduler.after(every * SECOND, () => (site.setUnhealthy(app, false), scheduler.after(RUN_MS, crash)));
    };
    if (app.kind !== 'Deployment' || site.unhealthy.has(app.name)) return false;
    site.crashLoops.set(key, scheduler.now);
    crash();
    return true;
  }

  #replay(site: Site, round = 0): boolean {
    const { stateRepository: repository, scheduler } = this.world;
    if (!site.isDead) return false;
    for (const ref of [heartbeatRef(site.name), statusRef(site.name)]) {
      const commits = this.#pushed.get(ref) ?? [];
      if (repository.refs.has(ref) && commits.length > 0)
        repository.setRef(ref, commits[round % commits.length], 'nemesis');
    }
    scheduler.after(100 * SECOND, () => this.#replay(site, round + 1));
    return true;
  }

  #atRepository(fault: Extract<Fault, { do: `${'restore' | 'lose'}-${'repository' | 'ledger' | 'state'}` }>): boolean {
    const { repository, branches } = this.world;
    const allRefs = () => new Map([...repository.refs, ...branches.refs]);
    const before = allRefs();
    const backup = 'back' in fault ? this.#backup(fault.back).repository : undefined;
    // A backup from before the first ledger would make the hub start a new fleet, which the agents would refuse.
    if (backup && !backup.refs.has(LEDGER_REF)) return false;
    const target = fault.do.endsWith('state') ? STATE_REF : LEDGER_REF;
    if (fault.do === 'restore-repository') repository.restore(backup);
    else repository.setRef(target, backup?.refs.get(target), 'nemesis');
    branches.reread();
    const after = allRefs();
    const lost = [...new Set([...before.keys(), ...after.keys()])].filter((ref) => before.get(ref) !== after.get(ref));
    if (lost.length > 0) this.world.emit('rewind', lost);
    return lost.length > 0;
  }
}
