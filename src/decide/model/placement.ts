import type { Diagnostic } from '../../api/diagnostics.js';
import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Binding, Group } from '../../api/ledger/ledger.js';
import type { Run } from '../../api/protocol/jobs.js';
import type { WorkFile } from '../../api/protocol/work.js';
import type { AppliedOverride } from '../../api/source/override.js';
import type { Template } from '../../api/source/source.js';
import type { ScheduleResult } from '../../scheduler/schedule.js';
import type { RenderError } from './render-errors.js';
import type { DeclaredWait } from './waits.js';

/** Clusters that should get the same Work. A group has either that Work or the error that prevented it. */
export interface RenderedGroup extends Group {
  readonly work?: WorkFile;
  readonly error?: RenderError;
  /** The override rules that were applied, in order. If there is an error, the last rule may be the one that failed. */
  readonly overrides?: readonly AppliedOverride[];
}

/**
 * Where one template should run, and with which Works. Each step of placement returns a copy with its part filled in.
 */
export interface ResourcePlacement extends Pick<
  Binding,
  'resource' | 'everywhere' | 'claim' | 'schedule' | 'evictions' | 'unhealthy' | 'requiredBy' | 'users'
> {
  readonly key: ResourceKey;
  readonly template: Template;
  readonly templateDigest: string | undefined;
  /**
   * Each cluster gets a Work of its own, as for a Job. The limit on the total size of Works then counts this resource
   * once for each cluster.
   */
  readonly hasWorkPerCluster: boolean;
  /** Clusters that keep their released Work, because no policy may act on the template at present. */
  readonly frozen: ClusterSet;
  /** The scheduler's full answer. Absent if the scheduler was not asked. */
  readonly scheduling?: ScheduleResult;
  readonly rendered: readonly RenderedGroup[];
  /** For a kind that runs once: the run that its lifecycle has planned. The binding refers to the run by id. */
  readonly run?: Run;
  /** Released Works that the lifecycle removes at once, without passing the gates. */
  readonly dropped?: readonly Group[];
  readonly wakeAt?: number;
  readonly waits: readonly DeclaredWait[];
  readonly diagnostics: readonly Diagnostic[];
}
