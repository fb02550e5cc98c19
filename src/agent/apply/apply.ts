import { describeKey } from '../../api/kubernetes/identity.js';
import { hasStatus } from '../../kube/errors.js';
import type { ServedObject } from '../desired/desired-state.js';
import { diffFields } from '../dry-run/field-diff.js';
import { previewWrite } from '../dry-run/write-preview.js';
import type { Handler, HandlerContext, PendingWrite, WriteNotice } from '../handlers/handler.js';
import {
  awaitsCreation,
  podRestart,
  recreatedNotice,
  restartsPods,
  withRecreatingStatus,
  writeOrRecreate,
} from '../recreate/create-new.js';
import { deleteIfImmutable, previewIfImmutable } from '../recreate/delete-old.js';
import { deleteIfHeadless, previewIfHeadless } from '../recreate/headless.js';
import type { WriteKind } from './decide-write.js';
import { unlessNoStatusComes } from './missing-status.js';
import { type ObjectReading, objectStateOf, readAndDecide, resultFromCache, applyResultOf } from './read.js';
import type { ApplyResult } from './results.js';
import { fieldsOfOthers } from './retain/retain.js';
import { recordApplied } from './write.js';

const ATTEMPTS = 3;

const LOG_MESSAGES: Record<WriteKind, string> = {
  Create: 'Created the object',
  Adopt: 'Adopted the object',
  Update: 'Updated the object',
  Repair: 'Repaired the object',
};

/** The handler for every kind but Jobs: server-side apply. */
export const applyHandler: Handler = {
  async prepare(desired, context) {
    const step = await prepare(desired, context);
    if ('report' in step) return unlessNoStatusComes(step, desired, context);
    return { ...step, run: async () => unlessNoStatusComes(await step.run(), desired, context) };
  },
};

async function prepare(desired: ServedObject, context: HandlerContext): Promise<ApplyResult | PendingWrite> {
  const cached = restartsPods(desired, context) ? undefined : resultFromCache(desired, context);
  if (cached) return withRecreatingStatus(cached, desired, context);
  const reading = await readAndDecide(desired, context, await context.lookups.existence.isKnownAbsent(desired.address));
  const { state, decision } = reading;
  if (typeof decision !== 'string') {
    const restart = decision.applied && !decision.reason ? podRestart(reading, context) : undefined;
    return restart ?? withRecreatingStatus(applyResultOf(state, decision), desired, context);
  }
  return {
    kind: decision,
    before: applyResultOf(state, { applied: false }),
    run: () => writeWithRetries(reading, context),
    preview: (signal) =>
      previewWrite(reading, context, signal).then(
        async (preview) => (await previewIfHeadless(reading, context)) ?? preview,
        (error: unknown) => previewIfImmutable(error, reading, context),
      ),
    noticeOf: ({ report, recreated }, isRepair) => {
      if (!report.applied) return undefined;
      return recreated ? recreatedNotice(desired) : noticeOf(desired, decision, isRepair);
    },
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
    const { state, decision } = reading;
    if (typeof decision !== 'string') return withRecreatingStatus(applyResultOf(state, decision), desired, context);
    try {
      const result =
        (await deleteIfHeadless(reading, context)) ??
        (await write(reading, context).catch((error: unknown) => {
          if (attempt > ATTEMPTS) throw error;
          return deleteIfImmutable(error, reading, context);
        }));
      if (result !== 'Changed') return result;
    } catch (error) {
      if (!hasStatus(error, 409) || attempt >= ATTEMPTS) throw error;
    }
    reading = await readAndDecide(desired, context);
  }
}

async function write(reading: ObjectReading, context: HandlerContext): Promise<ApplyResult> {
  const { object, state } = reading;
  const written = await writeOrRecreate(reading, context);
  const live = recordApplied(written, state, context);
  const copiesLiveValues = context.rules.interpreter.retains(written) || fieldsOfOthers(written, state).length > 0;
  const retained = copiesLiveValues && object && diffFields(object, written).length === 0;
  const result = applyResultOf(objectStateOf(state.desired, live, context), { applied: true });
  return { ...result, retained, recreated: awaitsCreation(state) };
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
