import type { Manifest } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { chartOf } from '../../api/source/chart.js';
import type { LiveObject } from '../../kube/api.js';
import { type ApplyResult, notApplied } from '../apply/results.js';
import type { ServedObject } from '../desired/desired-state.js';
import type { ChangePreview } from '../dry-run/change.js';
import type { Handler, HandlerContext, PendingWrite } from '../handlers/handler.js';
import { checkRelease } from './adoption.js';
import { withValuesAt } from './live-fields.js';
import { type OpenedWork, isOpenedForHandlers, openWork } from './opened-work.js';
import type { Redactor } from './redactor.js';
import { hasUnknownValues } from './release.js';

type Step = ApplyResult | PendingWrite;

const KEPT = 'Generated values are kept: the hub takes over the live ones before this is written.';

/**
 * Gives a handler the manifest of a sealed Work with its values, and keeps those out of the handler's results. A write
 * of generated values waits while the release has live ones that the hub has not seen.
 */
export function openingSealed(handler: Handler): Handler {
  return {
    ...handler,
    async prepare(desired, context) {
      if (!isOpenedForHandlers(desired.work.manifest)) return handler.prepare(desired, context);
      const opened = await openWork(desired.work, context.options);
      return redacted(await prepareOpened(handler, desired, opened, context), opened.redactor);
    },
  };
}

async function prepareOpened(
  handler: Handler,
  desired: ServedObject,
  opened: OpenedWork,
  context: HandlerContext,
): Promise<Step> {
  let mayReplace: (live: LiveObject) => boolean = () => true;
  const prepare = (manifest: Manifest): Promise<Step> => {
    const work = { ...desired.work, manifest: annotated(manifest, desired, opened) };
    const { redactor, values } = opened;
    const sealed = {
      manifest: desired.work.manifest,
      values,
      redactor,
      mayReplace: (live: LiveObject) => mayReplace(live),
    };
    return handler.prepare({ ...desired, work, sealed }, context);
  };
  const step = await prepare(opened.manifest);
  const { generated } = opened;
  // A Job that exists has its values. It must still be released, withdrawn and cleaned up.
  if (!generated || !('run' in step) || (desired.work.share && step.kind !== 'Create')) return step;

  const { release, hold } = await checkRelease(
    chartOf(desired.work.manifest),
    { ...opened, generated, desired },
    context,
  );
  const member = release.members.find(({ key }) => key === desired.key);
  if (!hold) {
    if (member) mayReplace = (live) => !hasUnknownValues(member, live, release, context);
    return step;
  }
  const result = notApplied(desired, hold.reason, hold.message, step.before);
  if (hold.reason === 'Conflict') return result;
  const preview = async (signal: AbortSignal): Promise<ChangePreview | undefined> => {
    const { values = {} } = hold.fields.find(({ object }) => object === desired.workKey) ?? {};
    const kept = await prepare(withValuesAt(opened.manifest, values));
    const change = 'run' in kept ? await kept.preview(signal) : undefined;
    return (
      change && { ...change, details: [...change.details, KEPT].map((line) => opened.redactor.withoutValues(line)) }
    );
  };
  return { ...result, liveValues: hold.report, preview };
}

function annotated(manifest: Manifest, { workKey }: ServedObject, { generated, keyedHash }: OpenedWork): Manifest {
  const annotations = {
    ...manifest.metadata.annotations,
    [ANNOTATIONS.sealed]: keyedHash(['salt', workKey]),
    ...(generated && { [ANNOTATIONS.lineage]: generated.lineage.id }),
  };
  return { ...manifest, metadata: { ...manifest.metadata, annotations } };
}

function redacted(step: Step, redactor: Redactor): Step {
  const safe = (result: ApplyResult): ApplyResult => ({ ...result, report: redactor.report(result.report) });
  if (!('run' in step)) return safe(step);
  return {
    ...step,
    before: safe(step.before),
    run: async () => safe(await step.run()),
    async preview(signal) {
      const change = await step.preview(signal);
      return change && { ...change, details: change.details.map((line) => redactor.withoutValues(line)) };
    },
  };
}
