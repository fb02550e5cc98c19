import { keyOfManifest } from '../../../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../../../api/ledger/cluster-set.js';
import type { Claim, Ledger } from '../../../../api/ledger/ledger.js';
import type { Hook } from '../../../../api/source/chart.js';
import type { Source, Template } from '../../../../api/source/source.js';
import { digestCached } from '../../../../base/json.js';
import { PolicyIndex } from '../../../../scheduler/claim.js';
import type { ObservedClusters } from '../../../members/clusters.js';
import { isJob } from '../../jobs/identity.js';
import type { JobRuns } from '../../jobs/runs.js';
import type { HookStep } from '../hook-plan.js';
import { eventSequence, templateFor } from '../hook-sequence.js';
import type { InstalledHooks } from './section.js';

interface RemovalInputs extends Pick<ObservedClusters, 'fleet' | 'reports'> {
  readonly ledger: Ledger;
  readonly runs: JobRuns;
}

export const SKIP_HOOKS =
  'To remove the release without its remaining hooks, run "gitmada approve" and commit the result';

/** Names the Jobs of a removal. */
export const removalToken = ({ hooks, removal }: InstalledHooks, { epoch }: Ledger): string =>
  `${digestCached(hooks)}-delete-${epoch}.${removal?.since}`;

/** The steps of each removal whose hooks have started, and the templates of those hooks. */
export function planRemovals(
  source: Source,
  inputs: RemovalInputs,
): { steps: Map<InstalledHooks, HookStep[]>; templates: Template[] } {
  const { ledger, fleet } = inputs;
  const steps = new Map<InstalledHooks, HookStep[]>();
  const templates: Template[] = [];
  for (const { chart, groups } of ledger.deleteHooks?.values() ?? []) {
    for (const group of groups) {
      const { hooks, removal } = group;
      const clusters = group.clusters.intersect(fleet.all);
      if (!removal || removal.stage === 'Held' || clusters.size === 0) continue;
      const event = removal.stage === 'PreDelete' ? 'pre-delete' : 'post-delete';
      const token = removalToken(group, ledger);
      const sequence = eventSequence(hooks, event, { ...inputs, chart, token, clusters, fix: SKIP_HOOKS }, new Set());
      steps.set(group, sequence.steps);
      const claim = claimOf(group, source);
      for (const { key, variants } of [...sequence.jobs, ...objectsOf(hooks, event, clusters)])
        templates.push({ key, variants: [{ ...variants[0], claim }] });
    }
  }
  return { steps, templates };
}

/** Helm leaves the objects of `pre-delete` hooks in place by default, so a `post-delete` Job may rely on them. */
function objectsOf(hooks: readonly Hook[], event: 'pre-delete' | 'post-delete', clusters: ClusterSet): Template[] {
  const due = [...new Set(['pre-delete', event] as const)].flatMap((each) =>
    hooks.filter(({ manifest, events }) => !isJob(manifest) && events.includes(each)),
  );
  const latest = new Map(due.map((hook) => [keyOfManifest(hook.manifest), hook]));
  return [...latest.values()].map(({ manifest, location }) => templateFor({ manifest, location }, clusters));
}

/** The Chart's policy may have left with the Chart. If one still selects it, that one can suspend the hooks. */
function claimOf({ hooks: [hook], removal }: InstalledHooks, { policies }: Source): Claim {
  const current = hook && new PolicyIndex(policies).policiesFor(hook.manifest)[0]?.policy;
  const { namespace, name } = current ?? removal?.policy ?? { name: '' };
  return {
    policy: { namespace, name },
    spec: {
      resourceSelectors: [],
      placement: { clusterTolerations: [{ operator: 'Exists' }] },
      priority: 0,
      conflictResolution: current?.spec.conflictResolution ?? 'Abort',
      propagateDeps: false,
      preserveResourcesOnDeletion: false,
      suspension: current?.spec.suspension,
    },
  };
}
