import { type Diagnostic, warningAt } from '../../api/diagnostics.js';
import { ensure, groupBy } from '../../base/collections.js';
import { type RoutedRemote, forEachAtOnce } from '../../fleet/routed-remote.js';
import { SoftTimeout } from '../../fleet/soft-timeout.js';
import { GitError } from '../../git/errors.js';
import type { Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import { writeStateCommit } from '../../state/commits.js';
import { isStaleRefusal, withNextStep } from '../../state/push-refusals.js';
import { PROBE_REF } from '../../state/refs.js';
import { type CommitKeys, signingStore } from '../../state/trust.js';
import { Pusher } from '../publish/pusher.js';
import type { PushHealth, HeartbeatActivity } from './heartbeat-monitor.js';

/** A probe without an answer for this long has failed. */
const LONGEST_PROBE_MS = 15_000;
const LONGEST_RETRY_MS = 60_000;

interface Evidence {
  readonly patience: SoftTimeout<true>;
  /** When a push was last seen to land. */
  landedAt: number;
  /** When the last probe was sent. */
  askedAt: number;
  isPending?: boolean;
  fault?: string;
}

/**
 * Finds out whether a repository takes pushes, since a missing heartbeat means nothing if it does not. Another
 * cluster's heartbeat there shows that it does. Failing that, the hub pushes a ref of its own.
 */
export class PushProbe {
  /** By URL. */
  #evidence = new Map<string, Evidence>();

  constructor(
    private readonly remote: RoutedRemote,
    private readonly options: { readonly keys?: CommitKeys; readonly clock: Clock; readonly patienceMs: number },
  ) {}

  get warnings(): Diagnostic[] {
    return [...this.#evidence].flatMap(([url, { fault }]) => {
      const message = `${url} is taking no pushes, so missing heartbeats there are not counted, and none of its clusters is failed over. Check that git host, and that the hub may write ${PROBE_REF}. ${fault}`;
      return fault === undefined ? [] : [warningAt(undefined, 'PushesFailing', message)];
    });
  }

  /** By cluster, unless its repository takes pushes. `stalled` names those on which the hub's own push hangs. */
  async check(
    clusters: readonly HeartbeatActivity[],
    stalled: readonly string[],
    signal?: AbortSignal,
  ): Promise<Map<string, PushHealth>> {
    const byUrl = groupBy(clusters, ({ name }) => this.remote.repositoryOf(name).url);
    this.#evidence = new Map([...this.#evidence].filter(([url]) => byUrl.has(url)));
    const verdicts = new Map<string, PushHealth>();
    await forEachAtOnce(byUrl, async ([url, tenants]) => {
      const verdict = await this.#judge(url, tenants, stalled.includes(url), signal);
      if (/* mutant: push-verdict */ verdict) for (const { name } of tenants) verdicts.set(name, verdict);
    });
    return verdicts;
  }

  async #judge(
    url: string,
    tenants: readonly HeartbeatActivity[],
    isStalled: boolean,
    signal?: AbortSignal,
  ): Promise<PushHealth | undefined> {
    const { clock, patienceMs } = this.options;
    const now = clock.elapsed();
    const landed = (landedAt: number): Evidence => ({
      patience: new SoftTimeout(patienceMs, clock),
      landedAt,
      askedAt: -Infinity,
    });
    if (tenants.some(({ hasBeaten }) => hasBeaten)) return void this.#evidence.set(url, landed(now));
    if (isStalled) return 'Failing';
    const evidence = ensure(this.#evidence, url, () => landed(-Infinity));
    const isDue = ({ periodMs, proofWithinMs = Infinity }: HeartbeatActivity): boolean =>
      evidence.fault === undefined
        ? proofWithinMs < Infinity && now - evidence.landedAt >= proofWithinMs
        : now - evidence.askedAt >= Math.min(periodMs, LONGEST_RETRY_MS);
    const asker = evidence.isPending ? tenants[0] : tenants.find(isDue);
    if (asker) await this.#ask(this.remote.repositoryOf(asker.name), evidence, signal);
    if (evidence.fault !== undefined) return 'Failing';
    return evidence.isPending ? 'Unknown' : undefined;
  }

  async #ask(remote: Remote, evidence: Evidence, signal?: AbortSignal): Promise<void> {
    const { clock } = this.options;
    if (!evidence.isPending) evidence.askedAt = clock.elapsed();
    try {
      evidence.isPending = !(await evidence.patience.run(() => this.#probe(remote, signal)));
      if (!evidence.isPending) Object.assign(evidence, { landedAt: evidence.askedAt, fault: undefined });
      else if (clock.elapsed() - evidence.askedAt >= LONGEST_PROBE_MS) evidence.fault ??= 'A push got no answer.';
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      // The first words are kept, so that the warning is logged once.
      Object.assign(evidence, { isPending: false, fault: evidence.fault ?? error.message });
    }
  }

  /** Does what an agent does for a heartbeat. Throws a GitError unless a push is seen to land. */
  async #probe(remote: Remote, signal?: AbortSignal): Promise<true> {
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
    // If the ref has moved, another hub's push has landed.
    if (reason === undefined || isStaleRefusal(reason)) return true;
    throw new GitError('Unauthorized', `The host said: ${withNextStep(reason)}`);
  }
}
