import { keyOf } from '../../../api/kubernetes/identity.js';
import type { Binding, Vacated } from '../../../api/ledger/ledger.js';
import type { Template } from '../../../api/source/source.js';
import type { ObservedClusters } from '../../members/clusters.js';
import { primaryManifest } from '../../model/manifests.js';
import { handoverOf } from '../jobs/annotations.js';

/** The user has asked to move a CronJob without waiting for the old cluster, at the risk of a tick firing twice. */
export const isForced = (template: Template | undefined): boolean =>
  template !== undefined && handoverOf(primaryManifest(template)) === 'Force';

/** The clusters whose Work for a CronJob has been removed, and that have not yet reported the CronJob as gone. */
export function unconfirmedRemovals(
  binding: Binding | undefined,
  template: Template | undefined,
  { reports, abandoned }: Pick<ObservedClusters, 'reports' | 'abandoned'>,
): Vacated[] {
  if (!binding?.vacated || isForced(template)) return [];
  const key = keyOf(binding.resource);
  return binding.vacated.flatMap(({ clusters, sequence }) => {
    const pending = clusters.minus(abandoned).filter((name) => {
      const report = reports.get(name);
      // A report from before the removal proves nothing. It may lack the CronJob because the agent had yet to create
      // it.
      if (!report?.accepted || report.accepted.sequence < sequence) return true;
      return report.works.get(key) !== undefined || report.deletions.some((deletion) => deletion.key === key);
    });
    return pending.size > 0 ? [{ clusters: pending, sequence }] : [];
  });
}
