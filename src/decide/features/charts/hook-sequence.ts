import {
  type Manifest,
  type ResourceKey,
  describeResource,
  keyOfManifest,
  refOf,
} from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { ReleasedGroup } from '../../../api/ledger/ledger.js';
import { type Share, isActive, isHandedBack } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import type { Hook, HookEvent } from '../../../api/source/chart.js';
import type { Template, Variant } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { compareText, digest, digestCached, objectsAt, stringAt } from '../../../base/json.js';
import { workManifest } from '../../model/manifests.js';
import { isJob } from '../jobs/identity.js';
import type { JobRuns } from '../jobs/runs.js';
import type { HookStep } from './hook-plan.js';

/** One install or upgrade of a Chart. This is the data of the Chart's record. */
export type Transition = {
  readonly revision: string;
  readonly event: 'install' | 'upgrade';
  /** Counts how often the cluster has come to this revision, so that reverting to it runs its hooks again. */
  readonly visit: string;
};

export const transitionId = ({ revision, event, visit }: Transition): string => `${revision}-${event}-${visit}`;

export const revisionIn = (record: Manifest): string => stringAt(record, 'data', 'revision') ?? '';

/**
 * Reads which install or upgrade some clusters are in from their copy of the Chart's record. When a Rollout gives a new
 * cluster the previous revision, that record has no `event` or `visit`, and counts as a first install.
 */
export function transitionOf(group: ReleasedGroup): Transition {
  const record = workManifest(group);
  return {
    revision: revisionIn(record),
    event: stringAt(record, 'data', 'event') === 'upgrade' ? 'upgrade' : 'install',
    visit: stringAt(record, 'data', 'visit') ?? '1',
  };
}

const NAME_LIMIT = 63;

export interface Sequence {
  readonly steps: HookStep[];
  readonly jobs: Template[];
}

export interface SequenceInputs {
  readonly chart: string;
  /** Tells this run of the hooks from every other on the same cluster. */
  readonly token: string;
  /** The next step after a hook has failed. */
  readonly fix: string;
  readonly clusters: ClusterSet;
  readonly runs: JobRuns;
  readonly reports: ReadonlyMap<string, Report>;
}

/** The steps of one install or upgrade in Helm's order, and a template for each hook Job among them. */
export function sequenceOf(hooks: readonly Hook[], transition: Transition, inputs: SequenceInputs): Sequence {
  const applied = new Set<ResourceKey>();
  const [pre, post] = (['pre', 'post'] as const).map((phase) =>
    eventSequence(hooks, `${phase}-${transition.event}`, inputs, applied),
  ) as [Sequence, Sequence];
  const others = { description: `the other resources of Chart ${inputs.chart} to be applied` };
  return { steps: [...pre.steps, others, ...post.steps], jobs: [...pre.jobs, ...post.jobs] };
}

/**
 * The steps of one event, by weight. An object that several hooks define is applied in the first of their steps, so
 * `applied` collects the objects that have a step already.
 */
export function eventSequence(
  hooks: readonly Hook[],
  event: HookEvent,
  inputs: SequenceInputs,
  applied: Set<ResourceKey>,
): Sequence {
  const jobs: Template[] = [];
  const due = hooks.filter(({ events }) => events.includes(event));
  const steps = [...groupBy(due, ({ weight }) => weight)]
    .sort(([a], [b]) => a - b)
    .flatMap(([weight, alike]) => {
      const objects = alike.filter(({ manifest }) => !isJob(manifest));
      const keys = [...new Set(objects.map(({ manifest }) => keyOfManifest(manifest)))].filter(
        (key) => !applied.has(key),
      );
      for (const key of keys) applied.add(key);
      const jobSteps = alike
        .filter(({ manifest }) => isJob(manifest))
        .sort((a, b) => compareText(a.manifest.metadata.name, b.manifest.metadata.name))
        .map(({ manifest: written, location }): HookStep => {
          const manifest = hookJobOf(written, event, inputs.token);
          const template = templateFor({ manifest, location }, inputs.clusters);
          jobs.push(template);
          const hook = `${event} hook ${describeResource(refOf(manifest))} of Chart ${inputs.chart}`;
          return { description: `the ${hook}`, keys: [template.key], job: jobProgress(manifest, hook, inputs) };
        });
      const subject = weight === -Infinity ? 'the CRDs' : `the ${event} hooks of weight ${weight}`;
      return keys.length > 0
        ? [{ description: `${subject} of Chart ${inputs.chart} to be applied`, keys }, ...jobSteps]
        : jobSteps;
    });
  return { steps, jobs };
}

/** A template that sends one hook to these clusters. */
export function templateFor(variant: Omit<Variant, 'digest'>, { names }: ClusterSet): Template {
  const { manifest } = variant;
  const targetCluster = { clusterNames: names };
  return { key: keyOfManifest(manifest), variants: [{ ...variant, digest: digestCached(manifest), targetCluster }] };
}

/** Those of `clusters` on which every Job of these steps has succeeded. */
export const succeededOn = (steps: readonly HookStep[], clusters: ClusterSet): ClusterSet =>
  steps.reduce((rest, { job }) => (job ? rest.intersect(job.succeeded) : rest), clusters);

/** The hook Jobs that a transition runs. */
export function hookJobsOf(hooks: readonly Hook[], transition: Transition): Manifest[] {
  const due = [`pre-${transition.event}`, `post-${transition.event}`] as const;
  return hooks
    .filter(({ manifest }) => isJob(manifest))
    .flatMap(({ manifest, events }) =>
      due
        .filter((event) => events.includes(event))
        .map((event) => hookJobOf(manifest, event, transitionId(transition))),
    );
}

/**
 * The Job that runs a hook for one transition. A Job name can have only one run at a time, but clusters may be in
 * different transitions, so each transition gets a name of its own.
 */
export function hookJobOf(job: Manifest, event: string, token: string): Manifest {
  const { name, annotations } = job.metadata;
  const suffix = `-${digest([name, event, token]).slice(0, 8)}`;
  const marks = { [ANNOTATIONS.hook]: name, [ANNOTATIONS.run]: token, [ANNOTATIONS.jobScope]: 'EveryCluster' };
  const stem = name.slice(0, NAME_LIMIT - suffix.length).replace(/[.-]+$/, '');
  return { ...job, metadata: { ...job.metadata, name: stem + suffix, annotations: { ...annotations, ...marks } } };
}

export function jobProgress(
  job: Manifest,
  hook: string,
  { clusters, runs, reports, fix }: Omit<SequenceInputs, 'chart' | 'token'>,
): NonNullable<HookStep['job']> {
  const run = runs.find(job);
  const latest = new Map(run?.shares.map((share) => [share.cluster, share]));
  const problemOn = (cluster: string): string | undefined => {
    const share = latest.get(cluster);
    if (!share) return run?.sealed ? 'may or may not have run, since the ledger was recovered' : undefined;
    if (share.state === 'Complete' || isActive(share) || isHandedBack(share)) return undefined;
    return describeEnd(share, objectsAt(reports.get(cluster)?.works.get(keyOfManifest(job))?.status, 'conditions'));
  };
  return {
    succeeded: clusters.filter((cluster) => latest.get(cluster)?.state === 'Complete'),
    failures: [...groupBy(clusters.names, problemOn)].flatMap(([problem, names]) =>
      problem === undefined ? [] : [{ clusters: ClusterSet.of(names), message: `The ${hook} ${problem}. ${fix}` }],
    ),
  };
}

function describeEnd({ state }: Share, conditions: readonly object[]): string {
  if (state !== 'Failed') return `has ended as ${state}`;
  const reason = stringAt(
    conditions.find((condition) => stringAt(condition, 'type') === 'Failed'),
    'reason',
  );
  return reason ? `has failed (${reason})` : 'has failed';
}
