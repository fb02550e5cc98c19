import pMap from 'p-map';
import { warningAt } from '../../api/diagnostics.js';
import { ensure, groupBy } from '../../base/collections.js';
import { REPOSITORIES_AT_ONCE, type RoutedRemote } from '../../fleet/routed-remote.js';
import { SoftTimeout } from '../../fleet/soft-timeout.js';
import { GitError } from '../../git/errors.js';
import type { Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import { writeStateCommit } from '../../state/commits.js';
import { isStaleRefusal, withNextStep } from '../../state/push-refusals.js';
import { PROBE_REF } from '../../state/refs.js';
import { type CommitKeys, signingStore } from '../../state/trust.js';
import type { HubDiagnostic } from '../hub-log.js';
import { Pusher } from '../publish/pusher.js';
import type { HeartbeatActivity, PushHealth } from './heartbeat-monitor.js';

/** A probe that has had no answer for this long counts as failed. */
const PROBE_DEADLINE_MS = 15_000;
/** After a failed probe, the next follows within one heartbeat period, or within this time if that is shorter. */
const MAX_RETRY_MS = 60_000;

/** The results of the test pushes (probes) to one repository. Times are by the monotonic clock. */
interface ProbeState {
  readonly timeout: SoftTimeout<true>;
  /** When a push was last seen to land. */
  landedAt: number;
  /** When the last probe was sent. */
  probedAt: number;
  isPending?: boolean;
  /** Why the probes are failing. */
  error?: string;
}

/**
 * Checks whether a repository accepts pushes. If it does not, missing heartbeats say nothing about its clusters and must
 * not start a failover. A new heartbeat from any cluster there is proof enough. Otherwise the hub pushes a probe ref.
 */
export class PushProbe {
  /** By repository URL. */
  #states = new Map<string, ProbeState>();

  constructor(
    private readonly remote: RoutedRemote,
    private readonly options: { readonly keys?: CommitKeys; readonly clock: Clock; readonly timeoutMs: number },
  ) {}

  get warnings(): HubDiagnostic[] {
    return [...this.#states].flatMap(([repo, { error }]) => {
      const message = `${repo} is not accepting pushes, so missing heartbeats there are not counted, and none of its clusters is failed over. Check that git host, and that the hub may write ${PROBE_REF}. ${error}`;
      return error === undefined ? [] : [{ ...warningAt(undefined, 'PushesFailing', message), repo }];
    });
  }

  /**
   * Returns an entry for each cluster whose repository is not known to accept pushes. `stalled` lists the repositories
   * where a push of work branches is hanging.
   */
  async check(
    clusters: readonly HeartbeatActivity[],
    stalled: readonly string[],
    signal?: AbortSignal,
  ): Promise<Map<string, PushHealth>> {
    const clustersByUrl = groupBy(clusters, ({ name }) => this.remote.repositoryOf(name).url);
    this.#states = new Map([...this.#states].filter(([url]) => clustersByUrl.has(url)));
    const healthByCluster = new Map<string, PushHealth>();
    const checkRepository = async ([url, itsClusters]: [string, HeartbeatActivity[]]): Promise<void> => {
      const health = await this.#healthOf(url, itsClusters, stalled.includes(url), signal);
      if (/* mutant: push-verdict */ health) for (const { name } of itsClusters) healthByCluster.set(name, health);
    };
    await pMap(clustersByUrl, checkRepository, REPOSITORIES_AT_ONCE);
    return healthByCluster;
  }

  /** Undefined if the repository accepts pushes, or if no heartbeat there is late. */
  async #healthOf(
    url: string,
    clusters: readonly HeartbeatActivity[],
    isStalled: boolean,
    signal?: AbortSignal,
  ): Promise<PushHealth | undefined> {
    const { clock, timeoutMs } = this.options;
    const now = clock.elapsed();
    const newState = (landedAt: number): ProbeState => ({
      timeout: new SoftTimeout(timeoutMs, clock),
      landedAt,
      probedAt: -Infinity,
    });
    if (clusters.some(({ hasNewHeartbeat }) => hasNewHeartbeat)) return void this.#states.set(url, newState(now));
    if (isStalled) return 'Failing';
    const state = ensure(this.#states, url, () => newState(-Infinity));
    const needsProbe = ({ periodMs, maxPushAgeMs: maxAgeMs = Infinity }: HeartbeatActivity): boolean =>
      state.error === undefined
        ? maxAgeMs < Infinity && now - state.landedAt >= maxAgeMs
        : now - state.probedAt >= Math.min(periodMs, MAX_RETRY_MS);
    const cluster = state.isPending ? clusters[0] : clusters.find(needsProbe);
    if (cluster) await this.#probe(this.remote.repositoryOf(cluster.name), state, signal);
    if (state.error !== undefined) return 'Failing';
    return state.isPending ? 'Unknown' : undefined;
  }

  /** Starts a probe, or checks on the one that is pending, and records the result in `state`. */
  async #probe(remote: Remote, state: ProbeState, signal?: AbortSignal): Promise<void> {
    const { clock } = this.options;
    if (!state.isPending) state.probedAt = clock.elapsed();
    try {
      state.isPending = !(await state.timeout.run(() => this.#pushProbeRef(remote, signal)));
      if (!state.isPending) Object.assign(state, { landedAt: state.probedAt, error: undefined });
      else if (clock.elapsed() - state.probedAt >= PROBE_DEADLINE_MS) state.error ??= 'A test push got no answer.';
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      // Keep the first error's text. A warning whose text changes would be logged again.
      Object.assign(state, { isPending: false, error: state.error ?? error.message });
    }
  }

  /** Force-pushes an empty commit, as an agent does for a heartbeat. Throws a GitError unless a push lands. */
  async #pushProbeRef(remote: Remote, signal?: AbortSignal): Promise<true> {
    const { keys, clock } = this.options;
    const store = signingStore(keys);
    const from = (await remote.listRefs([PROBE_REF], signal)).get(PROBE_REF);
    const to = writeStateCommit(store, {
      role: 'hub',
      subject: 'Check that the host takes pushes',
      tree: store.writeTree([]),
      previous: undefined,
      trailers: { 'Gitmada-Replaces': from ?? 'none' },
      now: clock.now(),
    });
    const updates = [{ ref: PROBE_REF, from, to }];
    const { refused, failure } = await new Pusher(remote, clock).push({ store, updates, signal });
    if (failure) throw failure.error;
    const reason = refused.get(PROBE_REF);
    // If the ref moved in the meantime, another hub's probe has landed, which proves the same thing.
    if (reason === undefined || isStaleRefusal(reason)) return true;
    throw new GitError('Unauthorized', `The git host refused a test push: ${withNextStep(reason)}`);
  }
}
