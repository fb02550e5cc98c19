import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Report } from '../../api/protocol/report.js';
import type { Work, WorkFile } from '../../api/protocol/work.js';
import type { FleetSettings, Source } from '../../api/source/source.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import type { HookPlan } from '../features/charts/hooks.js';
import type { Grants } from './approvals.js';

/** What the gates may look at. */
export interface ReleaseContext {
  readonly settings: FleetSettings;
  readonly templates: Source['templates'];
  /** Objects that are in the source as hooks that are never applied. */
  readonly skippedHooks?: ReadonlySet<ResourceKey>;
  /** Of the ledger that is being decided. */
  readonly sequence: number;
  /** CronJobs that the hub is not yet done with, and that no cluster may be given. */
  readonly hubFiring: ReadonlySet<ResourceKey>;
  /** Members whose Cluster has left the source. */
  readonly leaving: ClusterSet;
  /** Clusters that are let go with whatever they run. Their Works are dropped, and nothing is deleted. */
  readonly abandoned: ClusterSet;
  readonly reporting: ClusterSet;
  readonly now: number;
  readonly grants: Grants;
  readonly hooks: readonly HookPlan[];
  /** By Secret: the clusters that the hub has had no time to seal it for. */
  readonly unsealed?: ReadonlyMap<ResourceKey, ClusterSet>;
  /** Only those of the clusters' present memberships. */
  readonly reports: ReadonlyMap<string, Report>;
  readonly interpreter: Interpreter;
  readonly encode: (work: Work) => WorkFile;
}
