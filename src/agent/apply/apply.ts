import { hasStatus } from '../../kube/errors.js';
import { describeKey } from '../describe.js';
import type { ServedObject } from '../desired/desired-state.js';
import { diffFields } from '../dry-run/field-diff.js';
import { previewWrite } from '../dry-run/write-preview.js';
import type { Handler, HandlerContext, PendingWrite, WriteNotice } from '../handlers/handler.js';
import type { WriteKind } from './decide-write.js';
import { type ObjectReading, objectStateOf, readAndDecide, resultFromCache, applyResultOf } from './read.js';
import type { ApplyResult } from './results.js';
import { recordApplied, writeObject } from './write.js';

const ATTEMPTS = 3;

const LOG_MESSAGES: Record<WriteKind, string> = {
  Create: 'Created the object',
  Adopt: 'Adopted the object',
  Update: 'Updated the object',
  Repair: 'Repaired the object',
};

/** The handler for every kind but Jobs: server-side apply. */
export const applyHandler: Handler = { prepare };

async function prepare(desired: ServedObject, context: HandlerContext): Promise<ApplyResult | PendingWrite> {
  const cached = resultFromCache(desired, context);
  if (cached) return cached;
  const reading = await readAndDecide(desired, context, await context.lookups.existence.isKnownAbsent(desired.address));
  const { state, decision } = reading;
  if (typeof decision !== 'string') return applyResultOf(state, decision);
  return {
    kind: decision,
    before: applyResultOf(state, { applied: false }),
    run: () => writeWithRetries(reading, context),
    preview: (signal) => previewWrite(reading, context, signal),
    noticeOf: ({ report }, isRepair) => (report.applied ? noticeOf(desired, decision, isRepair) : undefined),
  };
}

/**
 * Each write has a precondition on the object that was read. After a conflict, the object is read again, and the need
 * for a write is decided anew.
 */
async function writeWithRetries(first: ObjectReading, context: HandlerContext): Promise<ApplyResult> {
  const { desired } = first.state;
  let reading = first;
  for (let attempt = 1; ; attempt++) {
    const { object, state, decision } = reading;
    if (typeof decision !== 'string') return applyResultOf(state, decision);
    try {
      const written = await writeObject(reading, context);
      const live = recordApplied(written, state, context);
      const hasRetentionRule = context.rules.interpreter.retains(written);
      const retained = hasRetentionRule && object && diffFields(object, written).length === 0;
      return { ...applyResultOf(objectStateOf(desired, live, context), { applied: true }), retained };
    } catch (error) {
      if (!hasStatus(error, 409) || attempt === ATTEMPTS) throw error;
      reading = await readAndDecide(desired, context);
    }
  }
}

function noticeOf({ key }: ServedObject, kind: WriteKind, isRepair: boolean): WriteNotice {
  const name = describeKey(key);
  const log = LOG_MESSAGES[kind];
  if (isRepair) {
    const message = `Restored ${name}, which was changed or deleted in the cluster. To change it, edit it in git`;
    return { log, event: { reason: 'DriftRepaired', message } };
  }
  if (kind === 'Create') return { log, event: { reason: 'Created', message: `Created ${name} from its Work` } };
  if (kind === 'Adopt')
    return { log, event: { reason: 'Adopted', message: `Took over ${name}, because conflictResolution is Overwrite` } };
  return { log, event: { reason: 'Updated', message: `Updated ${name} to match its Work` } };
}
