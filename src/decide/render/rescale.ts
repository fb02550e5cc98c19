import type { ReleasedGroup } from '../../api/ledger/ledger.js';
import type { ReleaseContext } from '../model/context.js';

/** The same Work with another count. Undefined where that cannot be had: an override has set the count, or a rule fails. */
export function rescaleGroup(
  group: ReleasedGroup,
  replicas: number | undefined,
  { interpreter, encode }: Pick<ReleaseContext, 'interpreter' | 'encode'>,
): ReleasedGroup | undefined {
  if (replicas === group.replicas) return group;
  const { work } = group.work;
  try {
    if (replicas === undefined || interpreter.replicas(work.manifest)?.count !== group.replicas) return undefined;
    return {
      ...group,
      replicas,
      work: encode({ ...work, manifest: interpreter.reviseReplicas(work.manifest, replicas) }),
    };
  } catch {
    return undefined;
  }
}
