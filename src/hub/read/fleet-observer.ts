import type { HeartbeatState } from '../../decide/members/members.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import type { Clock } from '../../runtime/clock.js';
import { HubAgeKeys } from '../../secrets/keys.js';
import { LEDGER_REF } from '../../state/refs.js';
import type { CommitKeys } from '../../state/trust.js';
import type { BackgroundWork } from '../background-work.js';
import type { DecisionRequest } from '../decider.js';
import type { GatewayHost } from '../gateway/gateway-host.js';
import type { HubLog } from '../hub-log.js';
import { digestFleet } from '../idle-cache.js';
import { ClockMonitor } from '../liveness/clock-monitor.js';
import { HeartbeatMonitor } from '../liveness/heartbeat-monitor.js';
import { PushProbe } from '../liveness/push-probe.js';
import type { Mover } from '../move/mover.js';
import type { FleetPublisher } from '../publish/publisher.js';
import type { Signing } from '../signing.js';
import { HubStopped } from './consistency.js';
import { ConsistentReader, assertUsable } from './consistent-reader.js';

export interface Observation extends Omit<DecisionRequest, 'choice' | 'locations' | 'recovering'> {
  /** The public half of the signing key when the step began. The key file may be replaced during the step. */
  readonly signingKey: string | undefined;
  /**
   * A digest of every input to the decision except the time. If it matches that of the last step that changed nothing,
   * the hub can skip the decision (see IdleCache).
   */
  readonly fingerprint: string;
  /** Nothing is decided until the gateway's agents have reported. See FirstReports. */
  readonly awaitsReports: boolean;
}

interface FleetObserverOptions {
  readonly sourceRef: string;
  readonly intervalMs?: number;
  readonly pushTimeoutMs?: number;
  readonly ageKeyFile?: string;
  readonly keys?: CommitKeys;
  readonly clock: Clock;
  readonly host: GatewayHost;
  readonly publisher: FleetPublisher;
  readonly mover: Mover;
  readonly signing: Signing;
  readonly background?: BackgroundWork;
  readonly log: HubLog;
}

/** Gathers the inputs of a hub's step, except the source: the refs, the clusters' liveness, the keys and the clock. */
export class FleetObserver {
  readonly #consistentReader: ConsistentReader;
  readonly #pushProbe: PushProbe;
  readonly #heartbeats: HeartbeatMonitor;
  readonly #clockMonitor: ClockMonitor;
  /** Of the clusters that are not on the gateway, as of the last listing. */
  #heartbeatStates = new Map<string, HeartbeatState>();
  #ageKeys?: HubAgeKeys;

  constructor(
    private readonly reader: FleetReader,
    private readonly options: FleetObserverOptions,
  ) {
    const { sourceRef, keys, clock, intervalMs = 0, pushTimeoutMs = 0 } = options;
    const onReadFailure = (): void => this.#heartbeats.noteReadFailure();
    this.#consistentReader = new ConsistentReader(reader, { sourceRef, keys, onReadFailure });
    this.#pushProbe = new PushProbe(reader.remote, { keys, clock, timeoutMs: pushTimeoutMs });
    this.#heartbeats = new HeartbeatMonitor(2 * intervalMs);
    this.#clockMonitor = new ClockMonitor(clock);
  }

  get ageKeys(): HubAgeKeys | undefined {
    return this.#ageKeys;
  }

  get warnings(): PushProbe['warnings'] {
    return this.#pushProbe.warnings;
  }

  /** The ledger's source is loaded before the first step has read the keys. */
  async firstAgeKeys(): Promise<HubAgeKeys> {
    return (this.#ageKeys ??= await HubAgeKeys.read(this.options.ageKeyFile));
  }

  resetHeartbeats(): void {
    this.#heartbeats.reset();
  }

  /**
   * Reads everything but the source. Throws HubStopped if it is not safe to continue from the ledger. Returns undefined
   * if the git host lists older refs than the gateway has seen.
   */
  async observe(mayRecover: boolean, signal?: AbortSignal): Promise<Observation | undefined> {
    const { host, publisher, mover, signing, log } = this.options;
    const { isQuiet } = publisher;
    const background = [publisher.beforeRead(), this.options.background?.ended];
    const snapshot = await host.read(isQuiet, (reuses) => this.#consistentReader.read(signal, reuses));
    if (!(await host.catchUp(snapshot, mayRecover, signal))) return undefined;
    const ofGateway = host.liveness?.states(snapshot.state) ?? new Map<string, HeartbeatState>();
    const awaitsReports = await host.awaitsReports(snapshot, ofGateway, signal);
    assertUsable(snapshot, mayRecover || awaitsReports);
    if (signing.lacksKeyFor(snapshot.state.refs.get(LEDGER_REF))) {
      throw new HubStopped(
        'The ledger is signed, and this hub has no --signing-key. Nothing was changed. Start the hub with its signing key.',
      );
    }
    log.untrustedWorkBranches(snapshot.tips);
    const ofRepositories = await this.#updateHeartbeats(snapshot.state, signal);
    const heartbeatStates = new Map([...ofRepositories, ...ofGateway]);
    const signingKey = this.options.keys?.signing?.().publicKey;
    const ageKeys = (this.#ageKeys = await HubAgeKeys.read(this.options.ageKeyFile, this.#ageKeys));
    const isClockSteady = this.#clockMonitor.isSteady();
    const { evidence: moveEvidence, fingerprint: ofMoves } = await mover.observe(snapshot, heartbeatStates, signal);
    const fleetDigest = digestFleet(snapshot, heartbeatStates) + ofMoves;
    const fingerprint = [fleetDigest, ageKeys.id, signing.id, background, isClockSteady].join();
    return { snapshot, heartbeatStates, moveEvidence, ageKeys, isClockSteady, signingKey, fingerprint, awaitsReports };
  }

  /** A missing heartbeat counts against a cluster only if its repository accepts pushes, so that is probed first. */
  async #updateHeartbeats(state: FleetState, signal?: AbortSignal): Promise<Map<string, HeartbeatState>> {
    const { host, publisher } = this.options;
    if (state.isReused) return this.#heartbeatStates;
    const members = [...(state.ledger?.members.values() ?? [])].filter(
      ({ name }) => !host.isStandby && !this.reader.remote.isOnGateway(name),
    );
    const elapsed = this.options.clock.elapsed();
    const activity = this.#heartbeats.preview(members, state, elapsed);
    const pushHealth = await this.#pushProbe.check(activity, publisher.stalled, signal);
    return (this.#heartbeatStates = this.#heartbeats.update(members, state, elapsed, pushHealth));
  }
}
