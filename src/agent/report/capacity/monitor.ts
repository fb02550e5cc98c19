import { messageOf } from '../../../api/diagnostics.js';
import { type ResourceKey, identityOf } from '../../../api/kubernetes/identity.js';
import type { Report, WorkReports } from '../../../api/protocol/report.js';
import type { ClusterStatus } from '../../../api/source/cluster.js';
import { numberAt } from '../../../base/json.js';
import type { KubeApi } from '../../../kube/api.js';
import { Trigger } from '../../../runtime/trigger.js';
import type { AgentOptions } from '../../options.js';
import { type NodeTotals, type Usage, sumNodes, sumPods } from './measure.js';
import { summarize } from './rounding.js';

/**
 * Periodic measurements are this many poll intervals apart. In a large cluster the gap grows to 15 ms for each pod,
 * which is 5 minutes at 20,000 pods.
 */
const PERIOD_INTERVALS = 4;
const PERIOD_MS_PER_POD = 15;
/** The least pause between two measurements, even if a report is waiting: 10 seconds at 20,000 pods. */
const PAUSE_MS_PER_POD = 0.5;
/**
 * How long a report waits for a measurement. While measurements fail or are too slow, it waits only one `WAIT_STEP_MS`.
 */
const LONGEST_WAIT_MS = 45_000;
const WAIT_STEP_MS = 2000;

export interface CapacityMonitorParts {
  readonly kube: Pick<KubeApi, 'list'>;
  readonly options: Pick<AgentOptions, 'clock' | 'logger' | 'intervalMs'>;
  /** The figures on the status branch. They are kept while they are close enough, so that a restart causes no push. */
  readonly published: (signal: AbortSignal) => Promise<ClusterStatus | undefined>;
}

/** Measures a cluster's allocatable and requested resources, and adds them to reports. */
export class CapacityMonitor {
  #nodeSummary: NodeTotals['summary'] | undefined;
  #usage: Usage | undefined;
  #shown: Pick<ClusterStatus, 'nodeSummary' | 'resourceSummary'> | undefined;
  /** The running workloads in the last report. The last measurement includes their pods. */
  #counted: ReadonlySet<string> | undefined;
  #latest: Promise<void> = Promise.resolve();
  #queued: Promise<void> | undefined;
  #endedAt = -Infinity;
  #podsListed = 0;
  #lastError: string | undefined;
  /** The last report that waited for a measurement gave up before the measurement ended. */
  #isOverdue = false;

  constructor(private readonly parts: CapacityMonitorParts) {}

  /** Measures if a periodic measurement is due, and returns the time until the next one. */
  async measureIfDue(signal: AbortSignal, onMeasured: () => void): Promise<number> {
    const { clock, intervalMs } = this.parts.options;
    const untilDue = (): number =>
      this.#endedAt + Math.max(PERIOD_INTERVALS * intervalMs, PERIOD_MS_PER_POD * this.#podsListed) - clock.elapsed();
    // The first measurement is started by the first report, in `addTo`.
    if (!this.#counted) return intervalMs;
    await this.#latest;
    if (untilDue() <= 0) await this.#measureAfterNow(signal).then(onMeasured);
    return Math.max(0, untilDue());
  }

  /**
   * Returns the report with capacity figures. The hub stops reserving capacity for a workload once a report shows it
   * running, so the first such report waits for a measurement that includes its pods. `whileWaiting` is called every
   * two seconds during that wait.
   */
  async addTo(report: Report, signal: AbortSignal, whileWaiting?: () => Promise<void>): Promise<Report> {
    const last = (this.#shown ??= (await this.parts.published(signal)) ?? {});
    const workloads = runningWorkloads(report.works);
    const counted = this.#counted;
    if (!counted || [...workloads].some((workload) => !counted.has(workload))) {
      await this.#waitFor(this.#measureAfterNow(signal), signal, whileWaiting);
    }
    this.#counted = workloads;
    this.#shown = {
      nodeSummary: this.#nodeSummary ?? last.nodeSummary,
      resourceSummary: this.#usage ? summarize(this.#usage, last.resourceSummary) : last.resourceSummary,
    };
    return { ...report, status: { ...report.status, ...this.#shown } };
  }

  async #waitFor(measured: Promise<void>, signal: AbortSignal, whileWaiting?: () => Promise<void>): Promise<void> {
    const { clock } = this.parts.options;
    const deadline = clock.elapsed() + (this.#lastError !== undefined || this.#isOverdue ? 0 : LONGEST_WAIT_MS);
    const finished = new Trigger(clock);
    const progress = { done: false };
    void measured.then(() => {
      progress.done = true;
      finished.fire();
    });
    for (;;) {
      await finished.wait(WAIT_STEP_MS, signal);
      signal.throwIfAborted();
      this.#isOverdue = !progress.done && clock.elapsed() >= deadline;
      if (progress.done || this.#isOverdue) return;
      await whileWaiting?.();
    }
  }

  /**
   * Resolves when a measurement that starts after this call has ended. One that is already running may have listed the
   * pods too early. Never rejects.
   */
  #measureAfterNow(signal: AbortSignal): Promise<void> {
    const { clock } = this.parts.options;
    this.#queued ??= this.#latest.then(async () => {
      const pauseMs = this.#endedAt + PAUSE_MS_PER_POD * this.#podsListed - clock.elapsed();
      if (pauseMs > 0) await clock.sleep(pauseMs, signal);
      this.#queued = undefined;
      await this.#measure(signal);
      this.#endedAt = clock.elapsed();
    });
    return (this.#latest = this.#queued);
  }

  async #measure(signal: AbortSignal): Promise<void> {
    const { kube, options } = this.parts;
    try {
      const nodes = await sumNodes(kube, signal);
      this.#nodeSummary = nodes.summary;
      const usage = await sumPods(kube, nodes, signal);
      this.#usage = usage;
      this.#podsListed = usage.listed;
      this.#lastError = undefined;
    } catch (error) {
      if (messageOf(error) !== this.#lastError && !signal.aborted)
        options.logger.warn({ err: error }, 'Cannot measure capacity. Reports keep the last figures');
      this.#lastError = messageOf(error);
    }
  }
}

/**
 * One signature string for each applied Work that may have pods. A signature changes whenever the hub would assume that
 * the reported usage includes more of that Work's pods, so a new signature calls for a new measurement.
 */
function runningWorkloads(works: WorkReports): Set<string> {
  const workloads = new Set<string>();
  for (const [key, { work, applied, health, status }] of works) {
    if (!applied || !mayHavePods(key)) continue;
    // Put a pod count in the signature where health alone misses new pods. For an Unhealthy workload, the hub assumes
    // that `status.replicas` pods are measured. For a Job, `status.active` shows that it has got its first pod.
    const pods = health === 'Unhealthy' ? numberAt(status, 'replicas') : Math.sign(numberAt(status, 'active') ?? 0);
    if (health !== 'Unhealthy' || pods) workloads.add(`${key} ${work} ${health} ${pods}`);
  }
  return workloads;
}

/** Any custom resource may create pods, so only built-in kinds are ruled out. */
function mayHavePods(key: ResourceKey): boolean {
  const { group, kind } = identityOf(key);
  if (group === '') return kind === 'Pod' || kind === 'ReplicationController';
  return group !== 'policy' && group !== 'autoscaling' && !group.endsWith('.k8s.io');
}
