import { clustersOf } from '../../../../src/api/ledger/cluster-set.js';
import type { RolloutRecord } from '../../../../src/api/source/rollout.js';
import { statusRef } from '../../../../src/state/refs.js';
import { readReport } from '../../../../src/state/status-branch.js';
import { ACKNOWLEDGED } from '../../history/gateway.js';
import type { Replica } from '../../world/gateway/ingress.js';
import type { Host } from '../../world/host.js';
import type { World } from '../../world/world.js';
import { type Decision, formatPosition } from '../journal.js';
import type { ShownStatus } from '../status.js';
import type { DurabilityCheck } from './durability.js';

/** The report that an agent last pushed or confirmed, and so believes to be stored. */
interface Belief {
  readonly report: string;
  readonly replica: Replica;
  readonly at: number;
  isLost?: boolean;
}

/** Checks that a report which a hub acknowledged and lost is sent again, and that no Rollout advances meanwhile. */
export class LostReportCheck {
  readonly #beliefs = new Map<string, Belief>();
  /** By ledger commit: the clusters whose failure an earlier hub had lost, and that the host still showed healthy. */
  readonly #hidden = new Map<string, string[]>();
  readonly #rollouts = new Map<Decision, RolloutRecord | undefined>();

  constructor(
    private readonly world: World,
    private readonly durability: DurabilityCheck,
  ) {
    world.on('acknowledged', (replica: Replica, cluster: string, report: string) => {
      if (this.#beliefs.get(cluster)?.isLost) world.count('lost reports sent again');
      if (report !== world.branches.refs.get(statusRef(cluster)))
        world.note(`${replica.host.name} ${ACKNOWLEDGED}: the report of ${cluster}`);
      this.#beliefs.set(cluster, { report, replica, at: world.scheduler.now });
    });
    world.on('heartbeat', (replica: Replica, cluster: string, hasCurrentReport: boolean) => {
      const report = replica.hub.gateway.tipsOf(cluster).status;
      // The agent may have nothing to send again, because a failure has passed. But it is not believed while one lasts.
      const isFailing = world.sites.get(cluster).unhealthy.size > 0 && this.#hidesFailure(cluster);
      if (hasCurrentReport && report && !isFailing)
        this.#beliefs.set(cluster, { report, replica, at: world.scheduler.now });
    });
    world.on('gone', (host: Host) => {
      for (const belief of this.#beliefs.values()) {
        if (belief.replica.host !== host || belief.isLost || durability.hasLanded(belief.report)) continue;
        belief.isLost = true;
        world.count('acknowledged reports lost with their hub');
      }
    });
    world.on('deciding', (commit: string, _, replica?: Replica) => {
      if (replica) this.#hidden.set(commit, this.#failuresHiddenFrom(replica));
    });
    world.on('status', (shown: ShownStatus, decision: Decision) => this.#checkRollout(shown, decision));
  }

  /** Call when the fleet has settled. */
  problems(): string[] {
    const { branches } = this.world;
    return [...this.#beliefs].flatMap(([cluster, { report }]) =>
      branches.isOnGateway(cluster) && !this.durability.hasLanded(report)
        ? `The last report of ${cluster} was acknowledged, and is not on the git host`
        : [],
    );
  }

  #failuresHiddenFrom({ activeSince }: Replica): string[] {
    return [...this.#beliefs].flatMap(([name, { at }]) => (at < activeSince && this.#hidesFailure(name) ? name : []));
  }

  /** Whether the host shows a Deployment as healthy, which the agent has since reported as not. */
  #hidesFailure(cluster: string): boolean {
    const { store, refs } = this.world.branches;
    const [stored, report] = [refs.get(statusRef(cluster)), this.#beliefs.get(cluster)?.report];
    if (!stored || !report || this.durability.hasLanded(report)) return false;
    const shown = readReport(store, stored).works;
    return [...readReport(store, report).works].some(
      ([key, { work, health }]) =>
        key.includes('/Deployment/') &&
        health !== 'Healthy' &&
        shown.get(key)?.work === work &&
        shown.get(key).health === 'Healthy',
    );
  }

  #checkRollout({ fleet: { ledger } }: ShownStatus, decision: Decision): void {
    const { world } = this;
    if (this.#rollouts.has(decision)) return;
    const [now] = ledger.rollouts.values();
    this.#rollouts.set(decision, now);
    if (now?.healthySince) world.note(`  Soaking ${now.revision}`);
    const before = this.#rollouts.get(decision.parent);
    if (!now || before?.revision !== now.revision || decision.source !== decision.parent.source) return;
    const admitted = clustersOf(before.admitted);
    const failed = this.#hidden
      .get(decision.commit)
      ?.find((name) => admitted.has(name) && ledger.members.get(name)?.liveness === 'Reporting');
    if (!failed || before.state === 'Complete') return;
    if (now.state !== 'Complete' && clustersOf(now.admitted).minus(admitted).size === 0)
      return world.countOnce('Rollouts that waited for a lost report', now.revision);
    world.violate(
      'durability',
      `Decision ${formatPosition(decision)} advances the Rollout, though a hub has lost the report that ${failed} is unhealthy`,
    );
  }
}
