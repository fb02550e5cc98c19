import type { Manifest } from '../../api/kubernetes/identity.js';
import type { WorkReport } from '../../api/protocol/report.js';
import type { WorkFile } from '../../api/protocol/work.js';
import { sameJson } from '../../base/json.js';
import { changedImmutableFields } from '../../kinds/immutable.js';

/** A change of Work that the API server is expected to refuse as an update. */
export interface ImmutableChange {
  /** Empty if only the cluster knows which fields differ. */
  readonly fields: readonly string[];
  /** The live object, if its agent has reported it. */
  readonly uid?: string;
  /** The cluster could not apply the earlier Work, so the hub does not know the live values, and this may be the revert. */
  readonly mayBeRevert?: boolean;
}

const contentOf = (manifest: Manifest): object => ({ ...manifest, metadata: undefined });

/** Foresees whether a cluster that has the Work `from`, and has sent `report`, must recreate its object to get `to`. */
export function immutableChange(
  from: WorkFile,
  to: WorkFile,
  report: WorkReport | undefined,
): ImmutableChange | undefined {
  const [before, after] = [from.work.manifest, to.work.manifest];
  const uid = report?.work === from.id ? report.immutableUid : undefined;
  if (uid) return { fields: [], uid, mayBeRevert: !sameJson(contentOf(before), contentOf(after)) };
  const fields = changedImmutableFields(before, after);
  return fields.length > 0 ? { fields } : undefined;
}
