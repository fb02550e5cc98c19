import type { Manifest } from '../../../api/kubernetes/identity.js';
import { type Run, type Share, type ShareSpec, isActive } from '../../../api/protocol/jobs.js';
import type { Work } from '../../../api/protocol/work.js';
import { type JsonObject, numberAt, objectAt, valueAt } from '../../../base/json.js';
import { shareIdOf, shareNameOf, sizesOf } from './identity.js';

/** Besides metadata and parallelism, all that a published share still takes from its template. */
const FOLLOWED_FIELDS = ['ttlSecondsAfterFinished', 'activeDeadlineSeconds'];

export function orderOf(run: Run, share: Share): ShareSpec {
  const phase = !isActive(share) ? 'Closed' : share.state === 'Started' ? 'Started' : 'Open';
  return { id: shareIdOf(run, share), job: run.resource.name, phase, withdraw: share.withdraw, startBy: share.startBy };
}

/** A count that is already what the Job's defaults give stays unwritten. */
function sized(job: Manifest, { completions, parallelism }: Share, whole: boolean): JsonObject {
  const sizes = sizesOf(job);
  const spec = { ...objectAt(job, 'spec') };
  if (!whole && completions !== sizes.completions) spec.completions = completions;
  // Without `completions`, a second pod would turn the Job into a work queue.
  const canGrow = whole || numberAt(spec, 'completions') !== undefined;
  if (canGrow && parallelism !== sizes.parallelism) spec.parallelism = parallelism;
  return spec;
}

/**
 * The Work of a share. `fixed` gives what may never change: it is the published Work once there is one. `latest` gives
 * the rest: it is the Job as it is rendered for the share's cluster now.
 */
export function shareWork(run: Run, share: Share, fixed: Work, latest: Work): Work {
  const spec = sized(fixed.manifest, share, run.whole);
  if (share.backoffLimit !== undefined) spec.backoffLimit = share.backoffLimit;
  for (const field of FOLLOWED_FIELDS) spec[field] = valueAt(latest.manifest, 'spec', field);
  const metadata = { ...latest.manifest.metadata, name: shareNameOf(run, share) ?? run.resource.name };
  return { ...latest, manifest: { ...latest.manifest, metadata, spec }, share: orderOf(run, share) };
}
