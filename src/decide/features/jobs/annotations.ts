import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import type { Run } from '../../../api/protocol/jobs.js';
import type { Template, Variant } from '../../../api/source/source.js';
import { primaryManifest } from '../../model/manifests.js';

/** How a running Job moves to another cluster. docs/guides/jobs.md describes the three modes. */
export type Handover = 'Drain' | 'Restart' | 'Force';

export const handoverOf = ({ metadata }: Manifest): Handover =>
  (metadata.annotations?.[ANNOTATIONS.jobHandover] ?? 'Drain') as Handover;

export const runsOnEveryCluster = ({ metadata }: Manifest): boolean =>
  metadata.annotations?.[ANNOTATIONS.jobScope] === 'EveryCluster';

/**
 * Whether a cluster that joins later also runs this Job. That is never so for a run that was rebuilt after the ledger
 * was lost (`sealed`), because the cluster may have run the Job already.
 */
export const followsNewClusters = (run: Run, job: Manifest): boolean =>
  runsOnEveryCluster(job) && !run.divided && !run.sealed;

/** A template as policies and overrides see it. They select a Job that the hub has fired by the name of its CronJob. */
export function asSelected(template: Template): Template {
  if (!template.firedBy) return template;
  const { name } = primaryManifest(template.firedBy).metadata;
  const renamed = ({ manifest, ...variant }: Variant): Variant => ({
    ...variant,
    manifest: { ...manifest, metadata: { ...manifest.metadata, name } },
  });
  const [first, ...others] = template.variants;
  return { ...template, variants: [renamed(first), ...others.map(renamed)] };
}
