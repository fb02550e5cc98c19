import type { Ledger } from '../../api/ledger/ledger.js';
import { GATEWAY_REPO, defaultPushesPerMinute, stateRepoOf } from '../../api/protocol/cluster-access.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { Source } from '../../api/source/source.js';
import { digest } from '../../base/json.js';
import type { HeartbeatState } from '../../decide/members/members.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { StateBranch } from '../../fleet/state-branch-reader.js';
import type { PushBudget } from '../../gateway/push-budget.js';
import { GatewayRepository } from '../../gateway/repository/repository.js';
import { servedKeys } from '../../gateway/repository/served-keys.js';
import type { ClusterTips } from '../../git/gateway-link.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import type { StateStamp } from '../../state/state-branch.js';
import type { GatewayPushes } from './metrics.js';
import type { HubDiagnostic } from '../hub-log.js';
import { GatewayLiveness } from '../liveness/gateway-liveness.js';
import type { GatewayProbe } from '../liveness/gateway-reach.js';
import type { Mover } from '../move/mover.js';
import { GatewayPublisher } from './gateway-publisher.js';
import { PushLost } from '../publish/publisher.js';
import { HubStopped } from '../read/consistency.js';
import type { HubSnapshot } from '../read/consistent-reader.js';
import { FirstReports } from './first-reports.js';

/**
 * After a step, reports are collected for three times as long as a step takes, within these limits. Deciding on a stream
 * of them then takes a quarter of the hub's time, and the rest is left for serving agents.
 */
const REPORT_DELAY_MS = { least: 100, most: 3000, perStepMs: 3 };

export interface GatewayOptions {
  /** Start as a standby. See `Hub.setActive`. */
  readonly isStandby?: boolean;
  /** Without it, a silence counts only while another cluster is heard. */
  readonly probe?: GatewayProbe;
}

interface GatewayHostOptions {
  readonly remote: Remote;
  readonly sourceRef: string;
  readonly budget: PushBudget;
  readonly mover: Pick<Mover, 'noteHeartbeat'>;
  /** Absent if this hub does not serve the gateway. It still writes `gitmada/state` for a fleet that has one. */
  readonly gateway?: GatewayOptions;
  readonly intervalMs?: number;
  readonly wake?: (minDelayMs?: number) => void;
  readonly signal?: AbortSignal;
  readonly clock: Clock;
  readonly logger: Logger;
}

/** Connects the gateway's repository, its pushes and their budget to the hub's step. */
export class GatewayHost {
  readonly repository?: GatewayRepository;
  readonly liveness?: GatewayLiveness;
  readonly publisher: GatewayPublisher;
  readonly #firstReports: FirstReports;
  /** `Fleet.spec.gateway`. */
  url?: string;
  /** The state commit in the last listing, and when that was read. */
  #listed = { serial: 0, at: -Infinity };
  /** When the host was last asked for its refs, by the monotonic clock. Unset while the next step must ask again. */
  #listedAt?: number;
  #isReused = false;
  #hasReports = false;
  /** The source has been loaded since this hub started, or became active. */
  #hasSource = false;
  #hasReadWhileActive = false;
  #lastStep: { readonly hasFailed: boolean; readonly landed?: StateBranch } = { hasFailed: false };
  #reportDelayMs = REPORT_DELAY_MS.least;
  #ledger?: Ledger;
  #keysFrom: readonly unknown[] = [];
  /** Until a source has told the hub its budget, it keeps to the least that a gateway needs. */
  #pushesPerMinute = 1;

  constructor(
    private readonly reader: FleetReader,
    private readonly options: GatewayHostOptions,
  ) {
    const { gateway, clock, intervalMs, wake } = options;
    const liveness = (this.liveness =
      gateway &&
      new GatewayLiveness({
        ...options,
        probe: gateway.probe,
        wake: wake && (({ isUrgent }): void => wake(isUrgent ? 0 : this.#reportDelayMs)),
        isServing: () => this.repository?.isReady === true,
        statusOf: (cluster) => this.repository?.tipsOf(cluster).status,
        publicUrl: () => this.url,
      }));
    this.repository =
      gateway &&
      new GatewayRepository({
        isStandby: gateway.isStandby,
        clock,
        onHeartbeat: (cluster, heartbeat) => {
          liveness?.noteHeartbeat(cluster, heartbeat);
          options.mover.noteHeartbeat(cluster);
        },
        onReport: (cluster) => liveness?.noteReport(cluster),
        onChange: () => this.#wakeForReport(),
      });
    this.#firstReports = new FirstReports(options);
    this.publisher = new GatewayPublisher(reader, {
      ...options,
      repository: this.repository,
      id: gateway && digest([clock.now(), clock.random(), clock.random()]),
      watchedAt: () => liveness?.watchedAt,
      msUntilSilence: () => liveness?.msUntilSilence ?? Infinity,
      isOnce: intervalMs === undefined,
    });
  }

  get isStandby(): boolean {
    return this.repository?.isActive === false;
  }

  get warnings(): HubDiagnostic[] {
    return this.isStandby ? [] : [...this.publisher.warnings, ...(this.liveness?.warnings ?? [])];
  }

  get pushes(): GatewayPushes | undefined {
    const { sent, left } = this.options.budget;
    const storedAt = (this.repository?.landed ?? this.reader.stateBranch).stamp?.time ?? 0;
    const backlog = this.repository?.backlog ?? { reports: 0, awaited: 0, oldestMs: 0 };
    return left === undefined
      ? undefined
      : { sent, storedAt, budgetLeft: left, decisionWaitMs: this.publisher.waitingMs, ...backlog };
  }

  /** How long until the gateway needs a step. */
  get msUntilDue(): number {
    const { clock, intervalMs = Infinity } = this.options;
    // Steps that reports cause restart the caller's interval, and must not put off the next poll of the host.
    const untilPoll = this.#isReused ? (this.#listedAt ?? -Infinity) + intervalMs - clock.elapsed() : Infinity;
    const untilHeard = this.#firstReports.msLeft || Infinity;
    return this.isStandby ? Infinity : Math.max(0, Math.min(untilPoll, untilHeard, this.publisher.msUntilDue));
  }

  setActive(isActive: boolean): void {
    if (!this.repository || this.repository.isActive === isActive) return;
    this.repository.setActive(isActive);
    this.liveness?.reset();
    this.#hasReadWhileActive = false;
    if (!isActive) return;
    this.publisher.restart();
    this.#hasSource = false;
    this.expectPush();
    this.options.wake?.();
  }

  expectPush(): void {
    this.#listedAt = undefined;
  }

  noteStep(ms: number, hasFailed: boolean): void {
    const { least, most, perStepMs } = REPORT_DELAY_MS;
    const landed = this.repository?.landed;
    // A step that has pushed, or has failed, spent most of its time waiting for the git host.
    if (!hasFailed && landed === this.#lastStep.landed)
      this.#reportDelayMs = Math.max(least, Math.min(perStepMs * ms, most));
    this.#lastStep = { hasFailed, landed };
    if (hasFailed) this.expectPush();
  }

  /** Runs one read of the fleet. It may reuse the last listing if only reports have woken the hub. */
  async read<Result>(mayReuse: boolean, read: (reusesListing: boolean) => Promise<Result>): Promise<Result> {
    const { clock, intervalMs = 0 } = this.options;
    const isRecent = clock.elapsed() - (this.#listedAt ?? -Infinity) < intervalMs;
    this.#isReused = mayReuse && this.#hasReports && isRecent && !this.publisher.isBehind;
    this.#hasReports = false;
    if (!this.#isReused) this.#listedAt = clock.elapsed();
    const [afterRead, wasActive] = [this.repository?.beforeRead(), !this.isStandby];
    try {
      const result = await read(this.#isReused);
      const { error } = this.reader.stateBranch;
      if (error?.reason === 'NewerFormat') throw new HubStopped(`gitmada/state cannot be read: ${error.message}`);
      if (!this.publisher.isBehind) this.followLedger(this.reader.ledger);
      this.#hasReadWhileActive = wasActive && !this.isStandby;
      return result;
    } finally {
      afterRead?.();
    }
  }

  /** Returns false if nothing may be decided from this read, because the host lists less than has landed. */
  async catchUp({ state }: HubSnapshot, mayRecover: boolean, signal?: AbortSignal): Promise<boolean> {
    const { publisher, isStandby } = this;
    // The hub stops for a ledger that it cannot trust, and must not overwrite what that ledger's hub has stored.
    if (state.ledgerError && !mayRecover) return true;
    if (publisher.isBehind) {
      if (!isStandby && (await publisher.repair(state, signal)))
        throw new PushLost('The hub has repaired gitmada/state.');
      return false;
    }
    if (this.repository?.isActive) this.#firstReports.note(state);
    return true;
  }

  /** Returns true while the hub waits for its agents' first reports. */
  async awaitsReports(
    { state, contradiction }: HubSnapshot,
    heartbeatStates: ReadonlyMap<string, HeartbeatState>,
    signal?: AbortSignal,
  ): Promise<boolean> {
    this.#firstReports.endIfHeard(state, heartbeatStates);
    if (this.#firstReports.msLeft > 0 && !state.ledgerError) return true;
    if (contradiction && !state.ledgerError && !this.isStandby) await this.publisher.flushAll(state, signal);
    return false;
  }

  /** For FleetReader: the tips of the gateway's clusters, given the branch that it has just read. */
  tipsFrom(branch: StateBranch, ledgerCommit: Oid | undefined): ReadonlyMap<string, ClusterTips> {
    const { commit, stamp } = branch;
    if (stamp && commit && !this.publisher.isOwn(commit)) this.#noteOtherCommit(stamp, ledgerCommit);
    if (!this.#isReused) this.#listed = { serial: stamp?.serial ?? 0, at: this.options.clock.elapsed() };
    return this.repository?.follow(branch, this.reader.store) ?? branch.clusters;
  }

  #noteOtherCommit(stamp: StateStamp, ledgerCommit: Oid | undefined): void {
    const { budget, clock } = this.options;
    if (stamp.serial <= Math.max(this.#listed.serial, this.repository?.landed?.stamp?.serial ?? 0)) return;
    // The other hub's clock may be wrong, but its commit was not there at the last listing.
    const ageMs = Math.max(0, Math.min(clock.now() - stamp.time, clock.elapsed() - this.#listed.at));
    // mutant: budget-of-predecessor
    budget.adopt(stamp, ageMs, { isLedgerAhead: /* mutant: ledger-ahead */ ledgerCommit !== stamp.ledgerCommit });
    if (stamp.gateway && this.#hasReadWhileActive) this.liveness?.noteOtherWriter();
  }

  followSource({ fleet, clusters, notifiers }: Source): void {
    const { remote, budget } = this.options;
    this.url = fleet.gateway;
    this.#pushesPerMinute = fleet.pushesPerMinute ?? defaultPushesPerMinute(remote.url);
    this.isNeededFor(this.#ledger);
    if (this.#hasSource) return;
    this.#hasSource = true;
    const usesSourceRepo = (cluster: Cluster): boolean => budget.covers(stateRepoOf(cluster, fleet) ?? remote.url);
    if (this.repository && (notifiers.length > 0 || clusters.some(usesSourceRepo))) budget.assumeOthers();
  }

  /** Call with each ledger that has landed. */
  followLedger(ledger: Ledger | undefined): void {
    this.#ledger = ledger;
    this.isNeededFor(ledger);
    this.followKeys();
  }

  /** Call when the reader has followed a source, which may have removed a key. */
  followKeys(): void {
    const from = [this.#ledger?.members ?? NO_MEMBERS, this.reader.access] as const;
    if (!this.repository || from.every((each, at) => each === this.#keysFrom[at])) return;
    this.#keysFrom = from;
    this.repository.setKeys(/* mutant: served-keys */ servedKeys(...from));
  }

  /** Whether this ledger, or the branch, has a cluster on the gateway or bound for it. If so, the hub keeps to the budget from now on. */
  isNeededFor(ledger: Ledger | undefined): boolean {
    const isInUse =
      this.reader.stateBranch.clusters.size > 0 ||
      [...(ledger?.members.values() ?? [])].some(({ stateRepo, move }) => [stateRepo, move?.to].includes(GATEWAY_REPO));
    this.options.budget.pushesPerMinute = isInUse ? this.#pushesPerMinute : undefined;
    return isInUse;
  }

  #wakeForReport(): void {
    this.#hasReports = true;
    // While steps fail, the caller's backoff says when the host is asked again.
    if (!this.#lastStep.hasFailed) this.options.wake?.(this.#reportDelayMs);
  }
}

const NO_MEMBERS: Ledger['members'] = new Map();
