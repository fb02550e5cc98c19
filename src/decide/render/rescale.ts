import type { ReleasedGroup } from '../../api/ledger/ledger.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import { encodeWork } from '../../state/work-file.js';

/** The same Work with another replica count. Undefined if an override has set the count, or if a Lua rule fails. */
export function rescaleGroup(
  group: ReleasedGroup,
  replicas: number | undefined,
  interpreter: Interpreter,
): ReleasedGroup | undefined {
  if (replicas === group.replicas) return group;
  const { work } = group.work;
  try {
    if (replicas === undefined || interpreter.replicas(work.manifest)?.count !== group.replicas) return undefined;
    const manifest = interpreter.reviseReplicas(work.manifest, replicas);
    return { ...group, replicas, work: encodeWork({ ...work, manifest }) };
  } catch {
    return undefined;
  }
}

/** Whether two Works differ only in their replica count, or only in the progress of the same share of a run. */
export function sameRevision(from: ReleasedGroup | undefined, to: ReleasedGroup, interpreter: Interpreter): boolean {
  if (!from || from.work.id === to.work.id) return from !== undefined;
  const { share } = to.work.work;
  return share
    ? share.id === from.work.work.share?.id
    : rescaleGroup(to, from.replicas, interpreter)?.work.id === from.work.id;
}
