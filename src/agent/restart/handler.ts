import { type Manifest, type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import { dataOf, restartTriggersOf, restartsOnChange } from '../../api/kubernetes/restart-on-change.js';
import { digest, valueAt } from '../../base/json.js';
import { type ApplyResult, notApplied } from '../apply/results.js';
import { unseal } from '../apply/unseal.js';
import { type ServedObject, desiredManifest, isServed } from '../desired/desired-state.js';
import type { ChangePreview } from '../dry-run/change.js';
import type { Handler, HandlerContext, PendingWrite } from '../handlers/handler.js';
import type { InventoryEntry } from '../inventory.js';
import { keyedHashWith } from '../sealed/open.js';
import { restartKey } from './key.js';
import {
  type PodConfig,
  type Trigger,
  parsePodConfig,
  planRepair,
  planRestart,
  podConfigTextOf,
  restartsOf,
  withPodConfig,
} from './pod-config.js';

type Step = ApplyResult | PendingWrite;
type Hash = (value: unknown) => string;

/**
 * Rolls the pods of a workload with gitmada.io/restart-on-change. The workload's digest covers the Works that it
 * follows, so it needs a write whenever one of them changes. That write changes the pod template only if data has.
 */
export function restartingOnChange(handler: Handler): Handler {
  return {
    ...handler,
    async prepare(desired, context) {
      const step = await handler.prepare(desired, context);
      if (!('run' in step) || !restartsOnChange(desired.work.manifest)) return step;
      return prepareWrite(handler, desired, step, context);
    },
  };
}

async function prepareWrite(
  handler: Handler,
  desired: ServedObject,
  { kind, before: result }: PendingWrite,
  context: HandlerContext,
): Promise<Step> {
  const { manifest } = desired.work;
  const [key, live] = await Promise.all([restartKey(context), context.kube.get(desired.address)]);
  const hash: Hash = keyedHashWith(key.value + desired.key);
  const entry = context.inventory.get(desired.key);
  const noted = notedConfigOf(live, entry);
  const now = {
    key: hash('key'),
    restarts: Math.max(noted?.restarts ?? 0, restartsOf(live)),
    template: hash(valueAt(manifest, 'spec', 'template')),
  };
  const before = kind !== 'Adopt' && noted?.key === now.key ? noted : undefined;
  const keys = restartTriggersOf(manifest);
  const triggers = await Promise.all(keys.map((each) => readTrigger(each, hash, context)));
  const { config, waitsFor } = (desired.isEarlier ? planRepair : planRestart)(before, now, triggers, hash);

  const prepareWith = (planned: PodConfig, version = desired.digest): Promise<Step> => {
    const work = { ...desired.work, manifest: withPodConfig(manifest, planned) };
    return handler.prepare({ ...desired, work, digest: version }, context);
  };
  // A dry run applies no ConfigMap, and must show what happens once all are applied.
  const preview = async (signal: AbortSignal): Promise<ChangePreview | undefined> => {
    const applied = triggers.map((trigger) => ({ ...trigger, isPending: false }));
    const eventual = await prepareWith(planRestart(before, now, applied, hash).config);
    return 'run' in eventual ? eventual.preview(signal) : undefined;
  };

  const awaitsConfig = keys.filter((_, at) => triggers[at]?.isPending && !desired.isEarlier);
  const blocker = waitsFor && keys[triggers.indexOf(waitsFor)];
  const waiting = (from: ApplyResult, other: ResourceKey): ApplyResult => {
    const message = `The pods of ${describeKey(desired.key)} roll once ${describeKey(other)} is applied.`;
    const { report } = notApplied(desired, 'WaitingForConfig', message, from);
    return { ...from, report: { ...report, wanted: from.report.wanted }, awaitsConfig, preview };
  };
  // The new data would roll those pods a second time.
  if (blocker && startsNewPods({ live, entry, before }, now.template)) return waiting(result, blocker);

  // Until everything that it follows is applied, the workload does not count as written from its Work.
  const step = await prepareWith(config, awaitsConfig.length > 0 ? digest([desired.digest, awaitsConfig]) : undefined);
  const finish = (done: ApplyResult): ApplyResult =>
    blocker && done.report.applied ? waiting(done, blocker) : { ...done, awaitsConfig };
  if (!('run' in step)) return finish(step);
  const rolls = live !== undefined && config.restarts > now.restarts;
  return {
    ...step,
    preview,
    run: () => key.store().then(async () => finish(await step.run())),
    noticeOf(done, isRepair) {
      const applied = { ...done, report: { ...done.report, applied: true } };
      const notice = step.noticeOf(done.report.reason === 'WaitingForConfig' ? applied : done, isRepair);
      if (!notice || !rolls) return notice;
      const message = `Rolling the pods of ${describeKey(desired.key)}, because a ConfigMap or Secret that they read has changed`;
      return { log: 'Rolling the pods for a changed ConfigMap or Secret', event: { reason: 'Updated', message } };
    },
  };
}

/** True for a new workload or pod template. Not for a new replica count, or a workload that someone has deleted. */
function startsNewPods(
  { live, entry, before }: { live?: Manifest; entry?: InventoryEntry; before?: PodConfig },
  template: string,
): boolean {
  return live ? before !== undefined && before.template !== template : entry?.uid === undefined;
}

/** A workload that is being recreated takes over the pods of the old one. */
function notedConfigOf(live: Manifest | undefined, entry: InventoryEntry | undefined): PodConfig | undefined {
  const inherited = entry?.recreation?.step === 'Create' ? entry.recreation.podConfig : undefined;
  return parsePodConfig(podConfigTextOf(live) ?? inherited);
}

async function readTrigger(key: ResourceKey, hash: Hash, context: HandlerContext): Promise<Trigger> {
  const desired = context.desiredState.objects.get(key);
  const id = hash(key).slice(0, 10);
  if (!desired || !isServed(desired)) return { id, wanted: undefined, isPending: false };
  const isPending = !isApplied(key, context);
  const opening = async (): Promise<Manifest> => unseal(desiredManifest(desired), context.options.ageKeyFile);
  // If its Work is unusable, the object's own report says why.
  const manifest = await (isPending ? opening().catch(() => undefined) : opening());
  const object = isPending && manifest ? await context.kube.get(desired.address) : undefined;
  return {
    id,
    isPending,
    wanted: manifest && hash(dataOf(manifest, manifest)),
    live: manifest && object && hash(dataOf(manifest, object)),
  };
}

/** Whether the cluster has this commit's version of an object. True if the commit has none. */
export function isApplied(key: ResourceKey, { desiredState, inventory }: HandlerContext): boolean {
  const desired = desiredState.objects.get(key);
  return !desired || inventory.get(key)?.applied?.digest === desired.digest;
}
