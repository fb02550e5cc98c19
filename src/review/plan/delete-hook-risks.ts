import { describeResource, refOf } from '../../api/kubernetes/identity.js';
import { clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { chartRef } from '../../api/source/chart.js';
import { isJob } from '../../decide/features/jobs/identity.js';
import { type InstalledHooks } from '../../decide/features/charts/removal/section.js';
import type { Risk } from './types.js';

const stateOf = ({ removal }: InstalledHooks): 'held' | 'running' | undefined =>
  removal && (removal.stage === 'Held' ? 'held' : 'running');

/** The delete hooks that the change starts, or that will start once the deletion that it asks for is let through. */
export function deleteHookRisks(before: Ledger, after: Ledger): Risk[] {
  return [...(after.deleteHooks?.values() ?? [])].flatMap(({ chart, groups }) =>
    groups.flatMap((group) => {
      const state = stateOf(group);
      const already = before.deleteHooks?.get(chart)?.groups.filter((each) => stateOf(each) === state) ?? [];
      const { names: clusters } = group.clusters.minus(clustersOf(already));
      if (!state || clusters.length === 0) return [];
      const jobs = group.hooks.filter(({ manifest }) => isJob(manifest));
      const hooks = (jobs.length > 0 ? jobs : group.hooks).map(
        ({ manifest, events }) => `${describeResource(refOf(manifest))} (${events.join(', ')})`,
      );
      const when = state === 'held' ? ' once the deletion is no longer held' : '';
      const message = `The release is removed, and its delete hooks run${when}: ${hooks.join(', ')}`;
      return { resource: chartRef(chart), clusters, reason: 'DeleteHooksRun', message };
    }),
  );
}
