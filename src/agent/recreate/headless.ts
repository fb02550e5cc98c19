// When a manifest drops `clusterIP: None`, the API server accepts the update and leaves the Service headless. There is
// no refusal to act on, so this case is found before the write.
import { asksToRecreate } from '../../api/kubernetes/recreation.js';
import { dropsHeadless } from '../../kinds/immutable.js';
import { type ObjectReading, applyResultOf } from '../apply/read.js';
import type { ApplyResult } from '../apply/results.js';
import type { ChangePreview } from '../dry-run/change.js';
import { previewWrite } from '../dry-run/write-preview.js';
import type { HandlerContext } from '../handlers/handler.js';
import { type Recreation, decideRecreation } from './decide-recreation.js';
import { approvalStatus, deleteOld, previewOf } from './delete-old.js';

const FIELDS = ['spec.clusterIP'];

/** Like `deleteIfImmutable`. Undefined if the object is to be updated as usual. */
export async function deleteIfHeadless(
  reading: ObjectReading,
  context: HandlerContext,
): Promise<ApplyResult | 'Changed' | undefined> {
  const { object, state } = reading;
  const recreation = await decide(reading, context);
  if (!object || !recreation) return undefined;
  if (recreation.action === 'AwaitApproval') {
    const status = approvalStatus(state.desired.key, recreation.because, FIELDS);
    return applyResultOf(state, { ...status, immutableUid: object.metadata.uid });
  }
  await deleteOld(state, object, { fields: FIELDS, cascade: recreation.cascade }, context);
  return 'Changed';
}

/** What `deleteIfHeadless` would do, for `agent --dry-run`. */
export async function previewIfHeadless(
  reading: ObjectReading,
  context: HandlerContext,
): Promise<ChangePreview | undefined> {
  const recreation = await decide(reading, context);
  if (recreation?.action !== 'AwaitApproval') return recreation && previewOf(FIELDS, recreation.cascade);
  const { message = '' } = approvalStatus(reading.state.desired.key, recreation.because, FIELDS);
  return { action: 'wait', details: [message] };
}

async function decide(
  reading: ObjectReading,
  context: HandlerContext,
): Promise<Exclude<Recreation, { action: 'Refuse' }> | undefined> {
  const { object, state } = reading;
  const { manifest } = state.desired.work;
  if (!object || !asksToRecreate(manifest) || !dropsHeadless(object, manifest)) return undefined;
  // If a dry run of the update fails, the real one fails too, and is handled like any other.
  const isAccepted = await previewWrite(reading, context).then(
    () => true,
    () => false,
  );
  const recreation = isAccepted ? await decideRecreation(state, object, FIELDS, context) : undefined;
  return recreation?.action === 'Refuse' ? undefined : recreation;
}
