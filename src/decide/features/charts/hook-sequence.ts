import { type Manifest, describeResource, keyOfManifest, refOf } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import { type Share, isActive, isHandedBack } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import type { Hook } from '../../../api/source/chart.js';
import type { Template } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { compareText, digest, objectsAt, stringAt } from '../../../base/json.js';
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

const NAME_LIMIT = 63;

interface SequenceInputs {
  readonly chart: string;
  readonly transition: Transition;
  readonly clusters: ClusterSet;
  readonly runs: JobRuns;
  readonly reports: ReadonlyMap<string, Report>;
}

/** The steps of one install or upgrade in Helm's order, and a template for each hook Job among them. */
export function sequenceOf(hooks: readonly Hook[], inputs: SequenceInputs): { steps: HookStep[]; jobs: Template[] } {
  const jobs: Template[] = [];
  const stepsOf = (phase: 'pre' | 'post'): HookStep[] => {
    const event = `${phase}-${inputs.transition.event}` as const;
    const due = hooks.filter(({ events }) => events.includes(event));
    return [...groupBy(due, ({ weight }) => weight)]
      .sort(([a], [b]) => a - b)
      .flatMap(([weight, alike]) => {
        // An object that is a hook of both phases is applied in the first, and needs no step in the second.
        const objects = alike.filter(
          ({ manifest, events }) =>
            !isJob(manifest) && (phase === 'pre' || !events.includes(`pre-${inputs.transition.event}`)),
        );
        const subject = weight === -Infinity ? 'the CRDs' : `the ${event} hooks of weight ${weight}`;
        const keys = objects.map(({ manifest }) => keyOfManifest(manifest));
        const jobSteps = alike
          .filter(({ manifest }) => isJob(manifest))
          .sort((a, b) => compareText(a.manifest.metadata.name, b.manifest.metadata.name))
          .map(({ manifest: written, location }): HookStep => {
            const manifest = hookJobOf(written, event, inputs.transition);
            const key = keyOfManifest(manifest);
            const targetCluster = { clusterNames: inputs.clusters.names };
            jobs.push({ key, variants: [{ manifest, digest: digest(manifest), location, targetCluster }] });
            const hook = `${event} hook ${describeResource(refOf(manifest))} of Chart ${inputs.chart}`;
            return { description: `the ${hook}`, keys: [key], job: jobProgress(manifest, hook, inputs) };
          });
        return keys.length > 0
          ? [{ description: `${subject} of Chart ${inputs.chart} to be applied`, keys }, ...jobSteps]
          : jobSteps;
      });
  };
  const others = { description: `the other resources of Chart ${inputs.chart} to be applied` };
  return { steps: [...stepsOf('pre'), others, ...stepsOf('post')], jobs };
}

/** The hook Jobs that a transition runs. */
export function hookJobsOf(hooks: readonly Hook[], transition: Transition): Manifest[] {
  const due = [`pre-${transition.event}`, `post-${transition.event}`] as const;
  return hooks
    .filter(({ manifest }) => isJob(manifest))
    .flatMap(({ manifest, events }) =>
      due.filter((event) => events.includes(event)).map((event) => hookJobOf(manifest, event, transition)),
    );
}

/**
 * The Job that runs a hook for one transition. A Job name can have only one run at a time, but clusters may be in
 * different transitions, so each transition gets a name of its own.
 */
function hookJobOf(job: Manifest, event: string, transition: Transition): Manifest {
  const { name, annotations } = job.metadata;
  const token = transitionId(transition);
  const suffix = `-${digest([name, event, token]).slice(0, 8)}`;
  const marks = { [ANNOTATIONS.hook]: name, [ANNOTATIONS.run]: token, [ANNOTATIONS.jobScope]: 'EveryCluster' };
  const stem = name.slice(0, NAME_LIMIT - suffix.length).replace(/[.-]+$/, '');
  return { ...job, metadata: { ...job.metadata, name: stem + suffix, annotations: { ...annotations, ...marks } } };
}

function jobProgress(job: Manifest, hook: string, { clusters, runs, reports }: SequenceInputs): HookStep['job'] {
  const run = runs.find(job);
  const latest = new Map(run?.shares.map((share) => [share.cluster, share]));
  const problemOn = (cluster: string): string | undefined => {
    const share = latest.get(cluster);
    if (!share) return run?.sealed ? 'may or may not have run, since the ledger was recovered' : undefined;
    if (share.state === 'Complete' || isActive(share) || isHandedBack(share)) return undefined;
    return describeEnd(share, objectsAt(reports.get(cluster)?.works.get(keyOfManifest(job))?.status, 'conditions'));
  };
  const fix = `Fix the Chart, or to try again give the Chart's annotation ${ANNOTATIONS.run} a new value`;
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
