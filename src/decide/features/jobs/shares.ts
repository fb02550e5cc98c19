import { type Diagnostic, errorAt, warningAt } from '../../../api/diagnostics.js';
import { type Manifest, describeResource } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf, mergeGroups } from '../../../api/ledger/cluster-set.js';
import type { Group, ReleasedGroup, Wait } from '../../../api/ledger/ledger.js';
import { type Run, type Share, isActive, isHandedBack } from '../../../api/protocol/jobs.js';
import type { WorkFile } from '../../../api/protocol/work.js';
import { isHookRun } from '../../../api/source/chart.js';
import { earliest } from '../../../base/collections.js';
import { parseDuration } from '../../../base/duration.js';
import { canonicalJson, valueAt } from '../../../base/json.js';
import { strategyOf } from '../../../scheduler/divide.js';
import { type ScheduleResult, countsByCluster } from '../../../scheduler/schedule.js';
import { tieBreakFor, webster } from '../../../scheduler/webster.js';
import { encodeWork } from '../../../state/work-file.js';
import { suspendedAmong } from '../../gates/suspension.js';
import type { PlacementContext, RenderedGroup, ResourcePlacement } from '../../model/placement.js';
import { optionsOf, renderWorks } from '../../render/rendering.js';
import { asSelected } from '../cronjobs/fired-jobs.js';
import { withOutcome } from './allocations.js';
import { withdraw } from './handover.js';
import { shareIdOf, shareNameOf, sizesOf } from './identity.js';
import { followsNewClusters, handoverOf, publishedShares, runsOnEveryCluster } from './runs.js';
import { allowedClusters, jobPlacement } from './scheduling.js';
import { type Offer, resize, splitJob } from './split.js';
import { handoverWaits, jobWait } from './waits.js';
import { orderOf, shareWork } from './works.js';

const isPaused = (job: Manifest): boolean => valueAt(job, 'spec', 'suspend') === true || sizesOf(job).parallelism === 0;

/** Turns a Job's schedule into its run's shares, and those into Works. */
export class JobShares {
  readonly #job: Manifest;
  readonly #before: Run;
  readonly #edited: boolean;
  readonly #published: ReadonlyMap<string, ReleasedGroup>;
  /** The Job as each cluster would get it now. Empty while it is not to be refreshed. */
  readonly #rendered = new Map<string, RenderedGroup>();

  constructor(
    private readonly draft: ResourcePlacement,
    released: readonly ReleasedGroup[],
    private readonly context: PlacementContext,
  ) {
    this.#job = draft.template.variants[0].manifest;
    ({ run: this.#before, edited: this.#edited } = context.runs.runOf(draft.key, this.#job));
    this.#published = publishedShares(released);
    if (this.#edited || !draft.claim || (!draft.scheduling && draft.waits.length > 0)) return;
    const clusters = clustersOf([...released, ...(draft.schedule?.assignments ?? [])]);
    // A fired Job that outlived its Work would never be pruned.
    const options = { ...optionsOf([draft.claim]), ...(draft.template.firedBy && { preserveOnDeletion: false }) };
    for (const piece of renderWorks(
      { ...draft, template: asSelected(draft.template) },
      [{ clusters }],
      options,
      context,
    )) {
      for (const cluster of piece.clusters.names) this.#rendered.set(cluster, piece);
    }
  }

  plan(): ResourcePlacement {
    const { draft } = this;
    if (!draft.schedule && this.#before.shares.length === 0) return draft;
    const { scheduling, claim } = draft;
    const moving = scheduling && claim && !this.#edited;
    const { run, waits, wakeAt } = moving
      ? this.#advance(scheduling, claim)
      : { run: this.#before, waits: handoverWaits(this.#before, this.context.runs.members, () => false) };
    const concluded = withOutcome(run);
    const failures = [...new Set(this.#rendered.values())].flatMap(({ clusters, error }) =>
      error ? [{ clusters, error }] : [],
    );
    return {
      ...draft,
      run: concluded,
      wakeAt: earliest([wakeAt, draft.wakeAt]),
      // Once the run is over, the scheduler has nothing more to say of it.
      schedule:
        concluded.outcome && !(followsNewClusters(concluded, this.#job) && !draft.template.firedBy)
          ? { reason: 'Success', assignments: [] }
          : draft.schedule,
      ...this.#works(concluded),
      waits: [
        ...draft.waits,
        ...waits,
        ...failures.map(({ clusters, error }): Wait => ({
          clusters,
          gate: 'RenderFailed',
          reason: error.code,
          message: error.message,
        })),
        ...(this.#edited
          ? [{ clusters: ClusterSet.EMPTY, gate: 'RenderFailed', reason: 'ImmutableJob', message: EDITED } as const]
          : []),
      ].filter(({ gate }) => gate !== 'Policy' || !concluded.outcome),
      diagnostics: [...draft.diagnostics, ...failures.map(({ error }) => error), ...this.#advice(concluded)],
    };
  }

  #advance(
    scheduling: ScheduleResult,
    claim: NonNullable<ResourcePlacement['claim']>,
  ): { run: Run; waits: Wait[]; wakeAt?: number } {
    const { fleet, reports, runs } = this.context;
    const placement = jobPlacement(this.#job, claim.spec.placement);
    const duplicates = strategyOf(placement) === 'Duplicated';
    const scheduled = scheduling.schedule.reason === 'Success';
    const assigned = countsByCluster(scheduled ? scheduling.schedule.assignments : []);
    const suspended = suspendedAmong(ClusterSet.of(runs.members.keys()), claim);
    const obstacleOn = (cluster: string): Parameters<typeof jobWait>[0] | 'RenderFailed' | undefined => {
      const work = this.#rendered.get(cluster)?.work;
      if (!work) return 'RenderFailed';
      if (isPaused(work.work.manifest)) return 'Paused';
      if (suspended.has(cluster)) return 'Suspended';
      return fleet.get(cluster).liveness === 'Reporting' ? undefined : 'NotReporting';
    };
    const offer: Offer = {
      assigned,
      sizesFor: (cluster) =>
        obstacleOn(cluster) ? undefined : sizesOf(this.#rendered.get(cluster)?.work?.work.manifest ?? this.#job),
      membershipOf: (cluster) => runs.members.get(cluster)?.membershipId ?? '',
      duplicates,
      everyCluster: runsOnEveryCluster(this.#job),
      startWithinMs: parseDuration(this.#job.metadata.annotations?.[ANNOTATIONS.startWithin] ?? ''),
      now: runs.now,
      apportion: (total, votes) => webster(total, votes, tieBreakFor(this.draft.key)),
    };

    const allowed = allowedClusters(scheduling, placement, fleet);
    const mustLeave = (cluster: string): boolean =>
      assigned.size > 0 && !allowed.has(cluster) && !suspended.has(cluster);
    const sizes = sizesOf(this.#job);
    let run = this.#before.shares.length === 0 ? { ...this.#before, ...sizes, divided: !duplicates } : this.#before;
    run = withdraw(
      { ...run, backoffLimit: sizes.backoffLimit },
      { handover: handoverOf(this.#job), mustLeave, reports },
    );
    if (sizes.parallelism > 0) run = resize(run, sizes.parallelism, offer.apportion);
    const result = splitJob(run, offer);

    const starts = result.waitingFor.flatMap((cluster) => {
      const obstacle = obstacleOn(cluster);
      return obstacle && obstacle !== 'RenderFailed' ? [jobWait(obstacle, cluster)] : [];
    });
    const deadline = run.createdAt + (offer.startWithinMs ?? 0);
    const wakeAt = result.waitingFor.length > 0 && deadline > runs.now ? deadline : undefined;
    return { run: result.run, waits: [...handoverWaits(result.run, runs.members, mustLeave), ...starts], wakeAt };
  }

  /** A finished share keeps its Work, so that its Job and logs stay until the template goes. One that was handed back does not. */
  #works(run: Run): Pick<ResourcePlacement, 'rendered' | 'dropped'> {
    const rendered: RenderedGroup[] = [];
    const dropped: Group[] = [];
    run.shares.forEach((share, index) => {
      const group = { clusters: ClusterSet.of([share.cluster]), name: shareNameOf(run, share) };
      const published = this.#published.get(`${share.cluster} ${shareIdOf(run, share)}`)?.work;
      const fresh = this.#rendered.get(share.cluster);
      const fixed = published ?? (index >= this.#before.shares.length && isActive(share) ? fresh?.work : undefined);
      if (published && isHandedBack(share)) dropped.push(group);
      else if (fixed && (isActive(share) || this.context.fleet.all.has(share.cluster))) {
        const work = this.#work(run, share, fixed, fresh?.work ?? fixed);
        rendered.push({
          ...group,
          replicas: isActive(share) ? share.parallelism : undefined,
          work,
          overrides: fresh?.overrides,
        });
      }
    });
    return { rendered: mergeGroups(rendered), dropped };
  }

  #work(run: Run, share: Share, fixed: WorkFile, latest: WorkFile): WorkFile {
    const key = canonicalJson([
      fixed,
      latest,
      orderOf(run, share),
      share.completions,
      share.parallelism,
      share.backoffLimit,
    ]);
    return this.context.memo.works.get(key, () => encodeWork(shareWork(run, share, fixed.work, latest.work)));
  }

  #advice(run: Run): Diagnostic[] {
    const { location } = this.draft.template.variants[0];
    const job = describeResource(run.resource);
    if (this.#edited) return [errorAt(location, 'ImmutableJob', `${job}: ${EDITED}.`)];
    const lost = ClusterSet.of(
      run.shares.filter(({ state }) => state === 'Lost').map(({ cluster }) => cluster || 'an unknown cluster'),
    );
    if (lost.size > 0) {
      const mend = `It is not repeated. To run the rest, perhaps a second time, annotate it ${ANNOTATIONS.jobHandover}: Force`;
      return [
        warningAt(location, 'JobLost', `${job}: nobody can say how far its share on ${lost.toString()} got. ${mend}.`),
      ];
    }
    if (run.sealed && runsOnEveryCluster(this.#job) && !this.draft.template.firedBy && !isHookRun(this.#job)) {
      const why = 'the ledger was recovered, and cannot tell where it has run';
      return [warningAt(location, 'JobSealed', `${job} is given to no further cluster, because ${why}. ${NEW_RUN}.`)];
    }
    const hasWorks = run.shares.some(
      (share) => isActive(share) || this.#published.has(`${share.cluster} ${shareIdOf(run, share)}`),
    );
    if (run.outcome && run.shares.length > 0 && !hasWorks) {
      return [
        warningAt(
          location,
          'JobAlreadyRan',
          `${job} has had its run (${run.outcome}), and does not run again. ${NEW_RUN}.`,
        ),
      ];
    }
    if (isPaused(this.#job) && run.shares.some(isActive)) {
      const why =
        'Kubernetes does not count a pod that succeeds while its Job is being suspended, and would run it again';
      return [
        warningAt(location, 'JobNotSuspended', `${job} gets no new share, but those that it has run on: ${why}.`),
      ];
    }
    return [];
  }
}

const NEW_RUN = `To start a new run, give the annotation ${ANNOTATIONS.run} a new value`;
const EDITED = `It has been placed, and Kubernetes does not let this part of a Job's spec change. ${NEW_RUN}`;
