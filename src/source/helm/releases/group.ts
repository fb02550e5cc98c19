// Renders a Chart for the clusters that get the same version and values.
import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { ChartHold } from '../../../api/source/builds.js';
import type { Chart } from '../../../api/source/chart.js';
import { groupBy } from '../../../base/collections.js';
import type { SourcePart } from '../../assemble/variants.js';
import type { ValueSet } from '../values.js';
import { type Release, type Render, isGood, isRendered, isTransient } from './model.js';
import { partsOf } from './parts.js';
import type { Renderer } from './renderer.js';
import { templatesOf } from './templates.js';

export interface ReleaseGroup {
  readonly clusters: readonly string[];
  readonly release: Release;
}

export interface RenderedSet {
  readonly set: ValueSet;
  readonly renderer: Renderer;
  readonly groups: readonly ReleaseGroup[];
  /** A render for Helm's default cluster. It is made only if no cluster has one, to check the values and to stand in. */
  readonly spare?: Render;
  /** The ledger has these inputs already, so failing to render them is no fault of this commit. */
  readonly isAccepted: boolean;
  /** The fleet runs on this source, though the ledger may lack its renders. */
  readonly isStored?: boolean;
}

export const nameOf = ({ namespace, name }: Chart): string => `${namespace}/${name}`;

export const releaseOf = ({ namespace, releaseName }: Chart): string => `${namespace}/${releaseName}`;

const errorsOf = (render: Render | undefined, { location }: Chart): Diagnostic[] =>
  render?.errors?.map((error) => (error.file ? error : { ...error, ...location })) ?? [];

/**
 * The errors for which the source is refused. A failure on some clusters only holds those: they may be too old for the
 * chart, and no policy may even send it there. Nor can a cluster that has not reported be judged, and it cannot report
 * before a source is accepted.
 */
export function refusalsOf(rendered: RenderedSet, all: readonly RenderedSet[]): Diagnostic[] {
  const { set, groups, spare, isAccepted, isStored } = rendered;
  if (isAccepted || set.problem !== undefined) return [];
  const failures = [...groups.map(({ release }) => release.failed), spare];
  if (failures.some(isTransient)) return errorsOf(failures.find(isTransient), set.chart);
  if (!spare || isStored) return [];
  const failed = groups.find(({ release }) => release.failed)?.release.failed;
  if (!failed) return groups.length === 0 ? errorsOf(spare, set.chart) : [];
  const failsEverywhere = all.every((each) => each.groups.every(({ release }) => release.failed));
  return failsEverywhere || !isGood(spare) ? errorsOf(failed, set.chart) : [];
}

/** A cluster without a render gets the templates of another, so that policies can place them. A gate holds those. */
export function partsOfSet({ set, renderer, groups, spare }: RenderedSet): SourcePart[] {
  const releases = groups.map(({ release }) => release);
  const fromSpare = isGood(spare) ? { inputs: spare.inputs, render: spare } : undefined;
  const standIn = [...releases, fromSpare, ...releases.map(({ before }) => before)].find(isRendered);
  if (!standIn) return [];
  const given = [...(groups.length > 0 ? groups : [{ clusters: [], release: standIn }])].map(
    ({ clusters, release }) => ({
      clusters,
      parsed: templatesOf(isRendered(release) ? release : standIn, renderer),
    }),
  );
  return partsOf(given, set.targetCluster);
}

export function holdsOf({ set, groups }: RenderedSet): ChartHold[] {
  const { chart, problem } = set;
  const holdOf = ({ failed }: Release): Omit<ChartHold, 'chart' | 'clusters'> => {
    const { location } = chart;
    if (problem !== undefined) return { reason: 'UnknownVariable', message: problem, location };
    const [error] = errorsOf(failed, chart);
    if (!error) {
      const message = `Chart ${nameOf(chart)} depends on the cluster's version or APIs, so it is rendered once the cluster's agent has reported them. Check that the agent runs or, before a migration, run "gitmada agent --report-capabilities"`;
      return { reason: 'AwaitingCapabilities', message, location };
    }
    const next = error.transient
      ? 'The hub tries again by itself'
      : "Correct the Chart's values or version for this cluster, or leave the cluster out of its policy";
    const message = `${error.message.replace(/\.$/, '')}. The cluster keeps what it has of the Chart. ${next}`;
    return { reason: 'HelmFailed', message, location: { file: error.file ?? location.file, line: error.line ?? 1 } };
  };
  const held = groups.flatMap(({ clusters, release }) => (release.render ? [] : { clusters, hold: holdOf(release) }));
  return [...groupBy(held, ({ hold }) => hold.message).values()].flatMap(([first, ...others]) =>
    first
      ? {
          ...first.hold,
          chart: nameOf(chart),
          clusters: ClusterSet.of([first, ...others].flatMap((each) => each.clusters)),
        }
      : [],
  );
}

/** Warns of the failures that no gate reports. A transient one also makes the hub load the source again later. */
export function warningsOf({ set, groups, spare }: RenderedSet, hasStandIn: boolean): Diagnostic[] {
  const { chart, problem } = set;
  const warn = (render: Render | undefined, consequence: string): Diagnostic[] =>
    errorsOf(render, chart)
      .slice(0, 1)
      .map((error) => ({
        ...error,
        severity: 'warning',
        message: `${error.message.replace(/\.$/, '')}. ${consequence}.`,
      }));
  if (problem !== undefined) return hasStandIn ? [] : [warningAt(chart.location, 'UnknownVariable', `${problem}.`)];
  const failures = groups.flatMap(({ clusters, release: { render, failed } }) =>
    render || !hasStandIn || isTransient(failed)
      ? warn(failed, `The Chart stays as it is on ${ClusterSet.of(clusters).toString()}`)
      : [],
  );
  const isUnjudged = groups.every(({ release }) => !release.failed);
  return isUnjudged
    ? warn(spare, 'The Chart is rendered again when a cluster has reported its version and APIs')
    : failures;
}
