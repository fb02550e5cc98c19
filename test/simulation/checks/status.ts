import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import type { Binding } from '../../../src/api/ledger/ledger.js';
import type { Run } from '../../../src/api/protocol/jobs.js';
import { shareKeyOf } from '../../../src/decide/features/jobs/identity.js';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import type { LiveObject } from '../../../src/kube/api.js';
import { LEDGER_REF, STATUS_REFS, statusRef } from '../../../src/state/refs.js';
import { FleetStatus } from '../../../src/status/fleet-status.js';
import { type ResourceStatus, resourceStatusesOf } from '../../../src/status/progress/resource-status.js';
import { readFailuresOf } from '../../../src/status/read/read-failures.js';
import type { Write } from '../model/cluster.js';
import type { Milestone } from '../outcome.js';
import { type Site, isBad } from '../world/site.js';
import { OVERRIDE, REVISION, appIn } from '../world/source.js';
import type { World } from '../world/world.js';
import type { JobCheck } from './jobs.js';
import type { Decision, Journal } from './journal.js';

export interface ShownStatus {
  readonly fleet: FleetStatus;
  readonly statuses: readonly ResourceStatus[];
}

export function isHealthy(object: LiveObject): boolean {
  if (object.metadata.deletionTimestamp) return false;
  if (object.kind === 'PersistentVolumeClaim') return object.status?.phase === 'Bound';
  if (object.kind !== 'Deployment') return true;
  const { observedGeneration, availableReplicas = 0 } = object.status ?? {};
  const isUp = availableReplicas === object.spec.replicas && (availableReplicas === 0 || !isBad(object));
  return isUp && observedGeneration === object.metadata.generation;
}

const versionOf = (cluster: string, key: string, { metadata, spec }) =>
  `${cluster} ${key} ${metadata.annotations?.[REVISION]} ${metadata.annotations?.[OVERRIDE]} ${spec?.replicas}`;

/**
 * Reads the status as `gitmada status` and `get` do, whenever it may have changed, and compares it with the clusters.
 */
export class StatusCheck {
  shown: ShownStatus | undefined;
  readonly #reader: FleetReader;
  /** For each version of an object (see `versionOf`), the last time at which it was healthy. */
  readonly #healthyUntil = new Map<string, number>();
  readonly #left = new Set<string>();
  /** The refs that were last moved by an injected fault, not by their agent. */
  readonly #replayed = new Set<string>();
  #isOutdated = false;

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
    private readonly jobs: JobCheck,
  ) {
    const open = () => world.stateRepository.remote('reader');
    this.#reader = new FleetReader({ ...world.repository.remote('reader'), open });
    for (const refs of [...world.repositories, world.branches])
      refs.onRef(({ ref }) => (this.#isOutdated ||= ref === LEDGER_REF || ref.startsWith(STATUS_REFS)));
    world.branches.onRef(({ ref, actor }) => this.#replayed[actor === 'nemesis' ? 'add' : 'delete'](ref));
    world.on('rewind', () => (this.#isOutdated = true));
    world.on('cluster-reset', (site: Site) => {
      for (const app of world.history.apps)
        for (const after of site.objectsOf(app)) this.#onWrite({ key: keyOfManifest(after), after }, site);
    });
    journal.on('write', (write: Write, site: Site) => this.#onWrite(write, site));
  }

  /** Call after each event. */
  refresh(): Promise<void> | undefined {
    if (!this.#isOutdated) return undefined;
    this.#isOutdated = false;
    return this.#read();
  }

  #onWrite({ key, before, after }: Partial<Write>, site: Site): void {
    if (!site.appAt(key)) return;
    if (before && isHealthy(before))
      this.#healthyUntil.set(versionOf(site.name, key, before), this.world.scheduler.now);
    if (after && isHealthy(after)) this.#healthyUntil.set(versionOf(site.name, key, after), Infinity);
  }

  async #read(): Promise<void> {
    const state = await this.#reader.read();
    if (state.ledgerError)
      return this.world.violate('status', `The ledger cannot be read: ${state.ledgerError.message}`);
    for (const [cluster, why] of state.unreadable) {
      // A reader that detects a replayed report and has no later one is right to show no report.
      if (state.replayed?.get(cluster) === 'status' && this.#replayed.has(statusRef(cluster))) continue;
      if (this.#lacksKey(cluster)) continue;
      this.world.violate('status', `The report of ${cluster} is unreadable: ${why}`);
    }
    const fleet = state.ledger && new FleetStatus(state.ledger, state.reports, readFailuresOf(state));
    this.shown = fleet && { fleet, statuses: resourceStatusesOf(fleet) };
    if (!fleet) return;
    const decision = this.journal.current;
    this.#checkMembers(this.shown, decision);
    for (const [key, binding] of fleet.ledger.bindings) if (!binding.run) this.#checkHealth(key, binding, decision);
    for (const run of fleet.ledger.runs.values())
      this.jobs.compare(
        run,
        fleet
          .shares(run)
          .map(({ succeeded }, index) => ({ succeeded, uid: run.shares[index].uid ?? this.#claimOf(run, index) })),
      );
    this.#checkHalts(this.shown);
    this.#countMilestones(this.shown);
    this.world.emit('status', this.shown, decision);
  }

  /** A cluster that is leaving keeps the keys of the last source that had it. */
  #lacksKey(cluster: string): boolean {
    let decision = this.journal.current;
    while (decision && !decision.source.clusters.includes(cluster)) decision = decision.parent;
    return decision?.source.rekeyed?.includes(cluster) ?? false;
  }

  /** The Job UID that the agent reports for a share. The ledger records that UID a little later than the report. */
  #claimOf(run: Run, index: number): string | undefined {
    const share = run.shares[index];
    return this.shown.fleet.reportOf(share.cluster)?.works.get(shareKeyOf(run, share))?.share?.uid;
  }

  #checkMembers({ fleet, statuses }: ShownStatus, decision: Decision): void {
    const shown = [
      ...fleet.clusters.names,
      ...statuses.flatMap(({ groups }) => groups.flatMap(({ clusters }) => clusters.names)),
      ...[...fleet.ledger.bindings.values()].flatMap((binding) =>
        fleet.items(binding).map(({ clusterName }) => clusterName),
      ),
    ];
    const left = shown.find((cluster) => !decision.source.clusters.includes(cluster));
    if (left) this.world.violate('status', `The status includes ${left}, which has left the fleet`);
    for (const cluster of fleet.clusters.names) {
      const answered = this.journal.decisionAt(fleet.reportOf(cluster)?.accepted.ledgerCommit);
      // A join that a restore undid, and that the hub then made again, is the same join.
      if (
        answered &&
        answered.index < decision.joined.get(cluster) &&
        !this.journal.undoneBefore(decision).includes(answered)
      )
        this.world.violate('status', `The status shows what ${cluster} reported before it last joined`);
    }
  }

  #checkHealth(key: string, binding: Binding, { source }: Decision): void {
    const { fleet, statuses } = this.shown;
    const groups = statuses.find((status) => status.key === key)?.groups ?? [];
    const called = groups.filter(({ state }) => state === 'Healthy').flatMap(({ clusters }) => clusters.names);
    const items = fleet.items(binding).flatMap(({ clusterName, health }) => (health === 'Healthy' ? clusterName : []));
    for (const cluster of new Set([...called, ...items])) {
      const manifest = binding.released.find(({ clusters }) => clusters.has(cluster)).work.work.manifest;
      const revision = manifest.metadata.annotations[REVISION];
      const healthyUntil = this.#healthyUntil.get(versionOf(cluster, key, manifest)) ?? -Infinity;
      this.world.count('healthy placements checked');
      if (healthyUntil < this.#askedAt(cluster, key))
        this.world.violate(
          'status',
          `${key} ${revision} is shown healthy on ${cluster}, but has not been healthy since the cluster accepted that Work`,
        );
      // `get` shows the health of an old Work that a gate keeps in place. `status` may call only the source's current
      // revision healthy.
      if (called.includes(cluster) && revision !== appIn(source, binding.resource.name)?.revision)
        this.world.violate(
          'status',
          `${key} is shown healthy on ${cluster} at ${revision}, which the source has replaced`,
        );
    }
  }

  /** A Rollout halts at once if a controller has given up, and otherwise only at its own deadline. */
  #checkHalts({ fleet }: ShownStatus): void {
    for (const { state, message = '' } of fleet.ledger.rollouts.values()) {
      if (state !== 'Halted') continue;
      const [isAtOnce, gaveUp] = [/Deployment \S+ has failed/.test(message), message.includes('made no progress')];
      if (isAtOnce !== gaveUp) this.world.violate('status', `A Rollout has halted at the wrong time: ${message}`);
    }
  }

  /** The time since which the cluster's accepted commits have had the Work that its report describes. */
  #askedAt(cluster: string, key: string): number {
    const accepted = this.journal.acceptances.get(cluster) ?? [];
    const answered = this.shown.fleet.reportOf(cluster)?.accepted.ledgerCommit;
    let index = accepted.findIndex(({ release }) => release.decision.commit === answered);
    const workAt = (at: number) => accepted[at]?.release.works.get(key)?.id;
    while (index > 0 && workAt(index - 1) === workAt(index)) index--;
    return accepted[index]?.at ?? 0;
  }

  #countMilestones({ fleet: { ledger }, statuses }: ShownStatus): void {
    const once = (milestone: Milestone, about: string) => this.world.countOnce(milestone, about);
    if (ledger.refused) once('broken commits refused', ledger.refused.commit);
    for (const [key, { waits }] of ledger.bindings) {
      if (waits.some(({ gate }) => gate === 'HeldDeletion')) once('deletions held', key);
      if (waits.some(({ reason }) => reason === 'NoRecipient')) once('Secrets held for a cluster without a key', key);
      if (waits.some(({ reason }) => reason === 'Kept')) once('old copies kept under Never', key);
      if (waits.some(({ reason }) => reason === 'AwaitingPurge')) once('new copies that waited under Directly', key);
    }
    for (const { name, liveness, leaving } of ledger.members.values()) {
      if (liveness === 'Silent') once('clusters that fell silent', name);
      if (leaving) this.#left.add(name);
      else if (this.#left.has(name)) once('clusters that joined again', name);
    }
    for (const { name, state } of ledger.rollouts.values()) if (state === 'Halted') once('rollouts halted', name);
    for (const { key, groups } of statuses)
      if (groups.some(({ reason }) => reason === 'Conflict')) once('conflicts with foreign objects', key);
  }
}
