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

/** Measurements are this many poll intervals apart, or this long for each listed pod: 5 minutes at 20,000. */
const PERIOD_INTERVALS = 4;
const PERIOD_MS_PER_POD = 15;
/** The pause before a measurement that a report asks for: 10 seconds at 20,000 pods. */
const PAUSE_MS_PER_POD = 0.5;
/** A report waits this long for a measurement, or for one turn while they fail. */
const LONGEST_WAIT_MS = 45_000;
const TURN_MS = 2000;

export interface CapacityMonitorParts {
  readonly kube: Pick<KubeApi, 'list'>;
  readonly options: Pick<AgentOptions, 'clock' | 'logger' | 'intervalMs'>;
  /** What the status branch shows. Rounding goes on from there, so that a restart changes no figure. */
  readonly published: (signal: AbortSignal) => Promise<ClusterStatus | undefined>;
}

/** Measures the room in a cluster, and keeps it in step with the Works that a report names. */
export class CapacityMonitor {
  #nodeSummary: NodeTotals['summary'] | undefined;
  #usage: Usage | undefined;
  #shown: Pick<ClusterStatus, 'nodeSummary' | 'resourceSummary'> | undefined;
  /** The workloads of the last report that was given figures. */
  #counted: ReadonlySet<string> | undefined;
  #latest: Promise<void> = Promise.resolve();
  #queued: Promise<void> | undefined;
  #endedAt = -Infinity;
  #listed = 0;
  #problem: string | undefined;
  /** The last report that waited for a measurement gave up. */
  #overdue = false;

  constructor(private readonly parts: CapacityMonitorParts) {}

  /** Measures if the period is over, and gives the time until it should be called again. */
  async measureIfDue(signal: AbortSignal, onMeasured: () => void): Promise<number> {
    const { clock, intervalMs } = this.parts.options;
    const untilDue = (): number =>
      this.#endedAt + Math.max(PERIOD_INTERVALS * intervalMs, PERIOD_MS_PER_POD * this.#listed) - clock.elapsed();
    // The first report asks for the first measurement.
    if (!this.#counted) return intervalMs;
    await this.#latest;
    if (untilDue() <= 0) await this.#measureAfterNow(signal).then(onMeasured);
    return Math.max(0, untilDue());
  }

  /**
   * The report with capacity in it. The hub stops setting room aside for a workload once a report shows it running,
   * so the first such report waits for figures that include its pods. `meanwhile` is called during a long wait.
   */
  async addTo(report: Report, signal: AbortSignal, meanwhile?: () => Promise<void>): Promise<Report> {
    const last = (this.#shown ??= (await this.parts.published(signal)) ?? {});
    const workloads = runningWorkloads(report.works);
    const counted = this.#counted;
    if (!counted || [...workloads].some((workload) => !counted.has(workload))) {
      await this.#waitFor(this.#measureAfterNow(signal), signal, meanwhile);
    }
    this.#counted = workloads;
    this.#shown = {
      nodeSummary: this.#nodeSummary ?? last.nodeSummary,
      resourceSummary: this.#usage ? summarize(this.#usage, last.resourceSummary) : last.resourceSummary,
    };
    return { ...report, status: { ...report.status, ...this.#shown } };
  }

  async #waitFor(measured: Promise<void>, signal: AbortSignal, meanwhile?: () => Promise<void>): Promise<void> {
    const { clock } = this.parts.options;
    const deadline = clock.elapsed() + (this.#problem !== undefined || this.#overdue ? 0 : LONGEST_WAIT_MS);
    const bell = new Trigger(clock);
    const progress = { done: false };
    void measured.then(() => {
      progress.done = true;
      bell.fire();
    });
    for (;;) {
      await bell.wait(TURN_MS, signal);
      signal.throwIfAborted();
      this.#overdue = !progress.done && clock.elapsed() >= deadline;
      if (progress.done || this.#overdue) return;
      await meanwhile?.();
    }
  }

  /** A list that is under way may predate the pods in question, so the caller gets the one after it. Never rejects. */
  #measureAfterNow(signal: AbortSignal): Promise<void> {
    const { clock } = this.parts.options;
    this.#queued ??= this.#latest.then(async () => {
      const pauseMs = this.#endedAt + PAUSE_MS_PER_POD * this.#listed - clock.elapsed();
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
      this.#listed = usage.listed;
      this.#problem = undefined;
    } catch (error) {
      const problem = `Cannot measure capacity, and keeps the figures it had: ${messageOf(error)}`;
      if (problem !== this.#problem && !signal.aborted) options.logger.warn(problem);
      this.#problem = problem;
    }
  }
}

/** An entry for each Work that has pods. It changes whenever the hub would take more of them for counted. */
function runningWorkloads(works: WorkReports): Set<string> {
  const workloads = new Set<string>();
  for (const [key, { work, applied, health, status }] of works) {
    if (!applied || !mayHavePods(key)) continue;
    // The hub believes the replica count of an Unhealthy workload. A Job may get its first pod with no change of health.
    const pods = health === 'Unhealthy' ? numberAt(status, 'replicas') : Math.sign(numberAt(status, 'active') ?? 0);
    if (health !== 'Unhealthy' || pods) workloads.add(`${key} ${work} ${health} ${pods}`);
  }
  return workloads;
}

/** Any custom kind may, so only Kubernetes' own are ruled out. */
function mayHavePods(key: ResourceKey): boolean {
  const { group, kind } = identityOf(key);
  if (group === '') return kind === 'Pod' || kind === 'ReplicationController';
  return group !== 'policy' && group !== 'autoscaling' && !group.endsWith('.k8s.io');
}
