import type { Diagnostic } from '../../api/diagnostics.js';
import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Binding, Group, Wait } from '../../api/ledger/ledger.js';
import type { Run } from '../../api/protocol/jobs.js';
import type { Report } from '../../api/protocol/report.js';
import type { WorkFile } from '../../api/protocol/work.js';
import type { AppliedOverride } from '../../api/source/override.js';
import type { Source, Template } from '../../api/source/source.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import type { FleetView } from '../../scheduler/fleet-view.js';
import type { ScheduleResult } from '../../scheduler/schedule.js';
import type { CronProblem } from '../features/cronjobs/spec.js';
import type { Evictor } from '../features/failover/evictor.js';
import type { JobRuns } from '../features/jobs/runs.js';
import type { SizeBudget } from '../render/size-budget.js';
import type { DecisionCache } from './cache.js';

/** What every step of placement may look at. */
export interface PlacementContext {
  readonly source: Source;
  readonly fleet: FleetView;
  readonly interpreter: Interpreter;
  /** Only those of the clusters' present memberships. */
  readonly reports: ReadonlyMap<string, Report>;
  readonly runs: JobRuns;
  readonly evictor: Evictor;
  /** Why some fleet CronJobs cannot be fired. */
  readonly cronProblems: ReadonlyMap<ResourceKey, CronProblem>;
  readonly memo: DecisionCache;
  /** Set while the target is rendered. Anything else that is rendered is held only to the limit of the whole. */
  readonly sizes?: SizeBudget;
}

/** A piece of the target, with its Work or the reason that it has none. */
export interface RenderedGroup extends Group {
  readonly work?: WorkFile;
  readonly error?: Diagnostic;
  /** The override rules that made the Work, in order. With an error, the last may be the one that failed. */
  readonly overrides?: readonly AppliedOverride[];
}

/** A template on its way to a binding. Each step of placement fills in its part. */
export interface ResourcePlacement extends Pick<
  Binding,
  'resource' | 'everywhere' | 'claim' | 'schedule' | 'evictions' | 'unhealthy'
> {
  readonly key: ResourceKey;
  readonly template: Template;
  readonly templateDigest: string | undefined;
  /** Clusters on which the released Work is also the target. */
  readonly frozen: ClusterSet;
  readonly scheduling?: ScheduleResult;
  readonly requiredBy?: Binding['requiredBy'];
  readonly rendered: readonly RenderedGroup[];
  /** For a Job: its run, and the Works of shares that were handed back. Those go without passing any gate. */
  readonly run?: Run;
  readonly dropped?: readonly Group[];
  readonly wakeAt?: number;
  /** Its schedule still changed in the last round that placement allows. */
  readonly isUnsettled?: boolean;
  readonly waits: readonly Wait[];
  readonly diagnostics: readonly Diagnostic[];
}
