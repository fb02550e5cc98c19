import type { Manifest } from '../../../api/kubernetes/identity.js';
import type { ReleasedGroup } from '../../../api/ledger/ledger.js';
import { FOLLOWED_FIELDS, type Run, type Share, type ShareSpec, isActive } from '../../../api/protocol/jobs.js';
import { SEALED_FIELD } from '../../../api/protocol/secrets.js';
import type { Work, WorkFile } from '../../../api/protocol/work.js';
import { type JsonObject, canonicalJson, numberAt, objectAt, valueAt } from '../../../base/json.js';
import { encodeWork } from '../../../state/work-file.js';
import type { DecisionCache } from '../../model/cache.js';
import { shareIdOf, shareNameOf, sizesOf } from './identity.js';

/** Looks up the Work that a share's cluster has for that share. */
export type ReleasedShares = (run: Run, share: Share) => WorkFile | undefined;

export function releasedShares(released: readonly ReleasedGroup[]): ReleasedShares {
  const works = new Map(
    released.flatMap(({ clusters, work }) =>
      clusters.names.map((cluster) => [`${cluster} ${work.work.share?.id}`, work] as const),
    ),
  );
  return (run, share) => works.get(`${share.cluster} ${shareIdOf(run, share)}`);
}

/**
 * The Work of a share. The immutable parts of the Job come from `fixed`, which is the released Work once there is one.
 * The rest comes from `latest`, which is the Job as it is rendered for the share's cluster now.
 */
export function cachedShareWork(
  run: Run,
  share: Share,
  { fixed, latest }: { fixed: WorkFile; latest: WorkFile },
  cache: DecisionCache,
): WorkFile {
  const { completions, parallelism, backoffLimit } = share;
  const key = canonicalJson([fixed, latest, shareSpecOf(run, share), completions, parallelism, backoffLimit]);
  return cache.works.get(key, () => encodeWork(shareWork(run, share, fixed.work, latest.work)));
}

function shareWork(run: Run, share: Share, fixed: Work, latest: Work): Work {
  const spec = specWithSizes(fixed.manifest, share, run.whole);
  if (share.backoffLimit !== undefined) spec.backoffLimit = share.backoffLimit;
  for (const field of FOLLOWED_FIELDS) spec[field] = valueAt(latest.manifest, 'spec', field);
  // A Work that was recovered from a work branch may be sealed, and its ciphertext fits only its own fields.
  const { manifest } = fixed.manifest[SEALED_FIELD] === undefined ? latest : fixed;
  const metadata = { ...manifest.metadata, name: shareNameOf(run, share) ?? run.resource.name };
  return { ...latest, manifest: { ...manifest, metadata, spec }, share: shareSpecOf(run, share) };
}

function shareSpecOf(run: Run, share: Share): ShareSpec {
  const phase = !isActive(share) ? 'Closed' : share.state === 'Started' ? 'Started' : 'Open';
  return { id: shareIdOf(run, share), job: run.resource.name, phase, withdraw: share.withdraw, startBy: share.startBy };
}

/** The Job's spec with the share's counts. A count that equals Kubernetes' default for the Job is left unwritten. */
function specWithSizes(job: Manifest, { completions, parallelism }: Share, isWhole: boolean): JsonObject {
  const sizes = sizesOf(job);
  const spec = { ...objectAt(job, 'spec') };
  if (!isWhole && completions !== sizes.completions) spec.completions = completions;
  // Raising `parallelism` on a Job that has no `completions` would turn that Job into a work queue.
  const canGrow = isWhole || numberAt(spec, 'completions') !== undefined;
  if (canGrow && parallelism !== sizes.parallelism) spec.parallelism = parallelism;
  return spec;
}
