import { ensure } from '../../../../src/base/collections.js';
import type { StatusPush } from '../../../../src/gateway/service.js';
import { parseTrailers } from '../../../../src/git/objects/trailers.js';
import { STATE_REF, STATUS_REFS, statusRef } from '../../../../src/state/refs.js';
import { readReport } from '../../../../src/state/status-branch.js';
import type { Replica } from '../../world/gateway/ingress.js';
import type { World } from '../../world/world.js';
import { type Decision, type Journal, formatPosition } from '../journal.js';

const short = (commit: string) => commit.slice(0, 8);

/** Checks that nothing counts before it is on the git host: no work commit, no record of a Job, no decision's report. */
export class DurabilityCheck {
  /** The work and status commits that a git host has had. */
  readonly #landed = new Set<string>();
  /** What those reports have recorded about Jobs. */
  readonly #landedRecords = new Set<string>();
  /** For each report that reached a gateway, the one that it was to replace. */
  readonly #replaced = new Map<string, string | undefined>();
  readonly #records = new Map<string, string[]>();
  /** By ledger commit: the reports from the gateway that its hub had read, by cluster. */
  readonly #readBefore = new Map<string, ReadonlyMap<string, string>>();

  constructor(
    private readonly world: World,
    private readonly journal: Journal,
  ) {
    world.branches.onRef(({ ref, to }) => {
      this.#landed.add(to);
      if (to && ref.startsWith(STATUS_REFS)) for (const record of this.#recordsIn(to)) this.#landedRecords.add(record);
    });
    world.on('serving', (replica: Replica, cluster: string) => this.#checkServed(replica, cluster));
    world.on('acknowledged', ({ host }: Replica, cluster: string, report: string) =>
      this.#checkRecords(report, `${host.name} acknowledges a report of ${cluster}`),
    );
    world.on('deciding', (commit: string, _, replica: Replica) => this.#readBefore.set(commit, reportsReadBy(replica)));
    journal.on('decision', (decision: Decision) => this.#checkReports(decision));
    world.on('report', (cluster: string, { from, to }: StatusPush) => {
      if (!this.#replaced.has(to) && !this.#landed.has(to)) this.#replaced.set(to, from);
      const isNew = this.#recordsIn(to).some((record) => !this.#landedRecords.has(record));
      if (isNew && world.outageOf(world.repository)) world.countOnce('Job records held during an outage', cluster);
    });
  }

  /** Whether the report, or one that follows it, has been on a git host. */
  hasLanded(report: string): boolean {
    return this.#landed.has(report) || [...this.#landed].some((later) => this.follows(later, report));
  }

  /** Whether an agent pushed this report to a gateway. A move copies one that it pushed to a git host. */
  wasReceived(report: string): boolean {
    return this.#replaced.has(report);
  }

  /** Whether `later` is `earlier`, or an agent has pushed its way from one to the other. */
  follows(later: string | undefined, earlier: string): boolean {
    while (later && later !== earlier) later = this.#replaced.get(later);
    return later === earlier;
  }

  /** Each share's claim, counts and outcome, and the pages that list the shares which have started. */
  #recordsIn(report: string): string[] {
    return ensure(this.#records, report, () => {
      if (!this.world.history.apps.some(({ kind, hasHook }) => kind === 'Job' || hasHook)) return [];
      const { cluster, works, started = [] } = readReport(this.world.branches.store, report);
      const shares = [...works].flatMap(([, { share }]) =>
        share ? `share ${share.id} is ${share.state} as ${share.uid} with ${share.succeeded ?? 0} successes` : [],
      );
      return [...shares, ...[...started].map(([, page]) => `${cluster} has started ${page.trim()}`)];
    });
  }

  #checkRecords(report: string, what: string): void {
    const early = this.#recordsIn(report).find((record) => !this.#landedRecords.has(record));
    if (early) this.world.violate('durability', `${what} before the git host has its record that ${early}`);
  }

  #checkServed({ host, hub }: Replica, cluster: string): void {
    const { world, journal } = this;
    const { work, status } = hub.gateway.tipsOf(cluster);
    if (status) this.#checkRecords(status, `${host.name} shows ${cluster} a report`);
    if (!work) return;
    if (!this.#landed.has(work))
      return world.violate('durability', `${host.name} serves ${cluster} ${short(work)}, which the git host never had`);
    if (!journal.decisionAt(parseTrailers(world.branches.store.readCommit(work).message).get('Gitmada-Ledger')))
      world.violate('durability', `${host.name} serves ${cluster} ${short(work)} before its ledger is on the git host`);
  }

  /** The ledger's listeners run before those of the state branch, so this looks at the branch itself. */
  #checkReports(decision: Decision): void {
    const { world } = this;
    const stored = world.branches.inState(world.repository.refs.get(STATE_REF));
    for (const [cluster, report] of this.#readBefore.get(decision.commit) ?? []) {
      // The decision may have ended the cluster's membership, and removed its folder.
      if (this.hasLanded(report) || !decision.source.clusters.includes(cluster)) continue;
      world.count('decisions that took a report to the host');
      if (this.follows(stored.get(statusRef(cluster)), report)) continue;
      world.violate(
        'durability',
        `Decision ${formatPosition(decision)} rests on the report ${short(report)} of ${cluster}, which is not on the git host`,
      );
    }
  }
}

/** The inputs of the hub's current decision, and not its own record of what has landed. */
function reportsReadBy(replica: Replica | undefined): Map<string, string> {
  const refs = [...(replica?.hub.view?.refs ?? [])].filter(([ref]) => ref.startsWith(STATUS_REFS));
  return new Map(refs.map(([ref, report]) => [ref.slice(STATUS_REFS.length), report]));
}
