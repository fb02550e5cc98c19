import type { Rollout, RolloutRecord, RolloutStage } from '../../../api/source/rollout.js';
import { groupBy } from '../../../base/collections.js';
import { timestampOf } from '../../../base/time.js';
import { type RolloutCluster, UpdatedClusters, inferAdmissions, namesOf, takesPart } from './updated-clusters.js';

/** For the clusters that no stage targets. */
const THE_REST: RolloutStage = { name: 'the rest', maxUnavailable: '100%', soakMs: 0, windows: [] };

export interface RolloutInputs extends Pick<RolloutRecord, 'revision' | 'stable'> {
  /** The source tree that gives this revision. */
  readonly tree: string | undefined;
  readonly last: RolloutRecord | undefined;
  readonly now: number;
}

export interface RolloutProgress {
  readonly record: RolloutRecord;
  readonly wakeAt?: number;
}

/** What a rollout waits for, and until when. */
interface Stop extends Pick<RolloutRecord, 'state' | 'message' | 'healthySince' | 'recoveredAt'> {
  readonly wakeAt?: number;
}

/** Takes a rollout as far as the reports allow. */
export function advance(
  rollout: Rollout,
  situation: RolloutInputs,
  participants: readonly RolloutCluster[],
): RolloutProgress {
  const { revision, stable, tree, last, now } = situation;
  const start = { name: rollout.name, revision, stable, state: 'Progressing', stage: 0, admitted: [] } as const;
  const complete: RolloutProgress = { record: { ...start, stable: { revision, tree }, state: 'Complete' } };
  if (stable?.revision === revision) return complete;
  // What changes no cluster has nothing to prove, as when a Rollout is added to a running fleet.
  const unchanged = participants.every(({ current }) => current);
  if (unchanged && (last?.state ?? 'Complete') === 'Complete') return complete;

  let record: RolloutRecord = last?.revision === revision ? { ...last, stable } : start;
  if (record === start && last?.recoveredAt !== undefined) {
    if (unchanged && participants.every(({ reported, healthy }) => healthy || !reported)) return complete;
    record = { ...start, admitted: inferAdmissions(participants), recoveredAt: last.recoveredAt };
  }
  return new Stages(rollout, record, participants, now).run() ?? complete;
}

class Stages {
  readonly #stages: readonly RolloutStage[];
  /** Only the clusters that are waited for. */
  readonly #byStage: Map<number, RolloutCluster[]>;
  readonly #admissions: UpdatedClusters;
  #record: RolloutRecord;

  constructor(
    private readonly rollout: Rollout,
    record: RolloutRecord,
    private readonly participants: readonly RolloutCluster[],
    private readonly now: number,
  ) {
    const { stages, progressDeadlineMs } = rollout;
    const hasRest = participants.some(({ stage, involved }) => involved && stage === stages.length);
    this.#record = record;
    this.#stages = hasRest ? [...stages, THE_REST] : stages;
    this.#byStage = groupBy(participants.filter(takesPart), ({ stage }) => stage);
    this.#admissions = new UpdatedClusters(record.admitted, participants, progressDeadlineMs, now);
  }

  /** Undefined once the last stage has passed. */
  run(): RolloutProgress | undefined {
    for (let index = Math.min(this.#record.stage, this.#stages.length - 1); index < this.#stages.length; index++) {
      const stop = this.#halt() ?? this.#awaitWitnesses() ?? this.#work(index);
      if (stop) return this.#stop(index, stop);
      const proven = this.#record.proven ?? (this.#byStage.has(index) || undefined);
      this.#record = { ...this.#record, healthySince: undefined, proven };
    }
    return undefined;
  }

  #halt(): Stop | undefined {
    const trouble = this.#admissions.trouble(this.#record.proven ?? false);
    if (trouble === undefined) return undefined;
    return { state: 'Halted', message: `${trouble}. Push a fix, or revert`, recoveredAt: this.#record.recoveredAt };
  }

  /** Stages without a reporting cluster are passed over, which must not be all of them, nor all but the first to be back. */
  #awaitWitnesses(): Stop | undefined {
    const { recoveredAt, proven } = this.#record;
    const involved = this.participants.filter((cluster) => cluster.involved);
    const unheard = involved.filter(({ liveness }) => liveness === 'NeverReported');
    const wakeAt = (recoveredAt ?? -Infinity) + this.rollout.progressDeadlineMs;
    if (unheard.length > 0 && this.now < wakeAt) {
      const message = `The ledger was recovered. It waits for ${namesOf(unheard)} to report, until ${timestampOf(wakeAt)}`;
      return { state: 'Waiting', message, wakeAt, recoveredAt };
    }
    if (proven === true || this.#byStage.size > 0 || involved.length === 0) return undefined;
    const what = involved.every(({ suspended }) => suspended)
      ? 'dispatching to resume'
      : 'one of its clusters to report';
    return { state: 'Waiting', message: `It waits for ${what}` };
  }

  /** Admits what it may, and says what the stage waits for. Clusters of earlier stages that have come back catch up. */
  #work(index: number): Stop | undefined {
    const admissions = this.#admissions;
    const reached = this.#stages.slice(0, index + 1);
    const opensAt = Math.min(...reached.map((stage, each) => admissions.admit(stage, this.#byStage.get(each) ?? [])));
    const clusters = this.#byStage.get(index) ?? [];
    const healthySince = this.#healthySince(clusters);

    const unavailable = admissions.unavailable();
    if (unavailable.length > 0) {
      const message = `It waits for ${namesOf(unavailable)} to be healthy`;
      const wakeAt = Math.min(admissions.deadlineOf(unavailable), opensAt);
      return this.#halt() ?? { state: 'Progressing', message, wakeAt, healthySince };
    }
    const soaked = (healthySince ?? -Infinity) + (this.#stages[index]?.soakMs ?? 0);
    if (this.now < soaked) {
      const message = `It is healthy, and soaks until ${timestampOf(soaked)}`;
      return { state: 'Soaking', message, wakeAt: Math.min(soaked, opensAt), healthySince };
    }
    // Completion releases every cluster, so the last stage also waits for the windows of those that came back late.
    const awaited = index === this.#stages.length - 1 ? [...this.#byStage.values()].flat() : clusters;
    const outside = awaited.filter((cluster) => !admissions.has(cluster));
    if (outside.length === 0) return undefined;
    const when = opensAt === Infinity ? ', and none ever will' : `. The next is at ${timestampOf(opensAt)}`;
    const message = `It waits for a window to open for ${namesOf(outside)}${when}`;
    return { state: 'Waiting', message, wakeAt: opensAt, healthySince };
  }

  /** A soak runs on through scaling and silence, or a workload that is scaled twice a day would never finish a day's soak. */
  #healthySince(clusters: readonly RolloutCluster[]): number | undefined {
    const admissions = this.#admissions;
    const resizing = new Set(admissions.marked('Resizing'));
    const unsettled = clusters.some((each) => !admissions.has(each) || !(each.healthy || resizing.has(each)));
    if (unsettled) return undefined;
    return this.#record.healthySince ?? (clusters.length > 0 ? this.now : undefined);
  }

  #stop(stage: number, { wakeAt, healthySince, recoveredAt, ...stop }: Stop): RolloutProgress {
    const stageName = `${this.#stages[stage]?.name} (${stage + 1} of ${this.#stages.length})`;
    const admitted = this.#admissions.record;
    return {
      record: { ...this.#record, ...stop, stage, stageName, admitted, healthySince, recoveredAt },
      wakeAt: wakeAt === Infinity ? undefined : wakeAt,
    };
  }
}
