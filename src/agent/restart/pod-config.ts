// What a workload's pods were started with. It is kept in an annotation of the workload, outside the pod template, so
// that noting it restarts nothing. One apply changes both it and the template, so no crash can lose or repeat a restart.
import { z } from 'zod';
import type { Manifest } from '../../api/kubernetes/identity.js';
import { formatPointer } from '../../api/kubernetes/ignored-fields.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { canonicalJson, stringAt, tryParseJson } from '../../base/json.js';
import { withValuesAt } from '../sealed/live-fields.js';

const schema = z.object({
  /** Identifies the key of the hashes. Those of another key say nothing. */
  key: z.string(),
  /** How often the pods have been rolled. */
  restarts: z.int().nonnegative(),
  /** A hash of the manifest's pod template. */
  template: z.string(),
  /** By a hash of each object's key: the value of `restarts` when its data was noted, and a hash of both. */
  data: z.record(z.string(), z.tuple([z.int(), z.string()])),
});

export type PodConfig = z.infer<typeof schema>;

const RESTARTS = ['spec', 'template', 'metadata', 'annotations', ANNOTATIONS.restarts];

export const podConfigTextOf = (object: Manifest | undefined): string | undefined =>
  stringAt(object, 'metadata', 'annotations', ANNOTATIONS.podConfig);

/** Undefined if the text is missing or damaged. The pods then count as having the current data. */
export const parsePodConfig = (text: string | undefined): PodConfig | undefined =>
  schema.safeParse(tryParseJson(text ?? '')).data;

export function restartsOf(object: Manifest | undefined): number {
  const count = Number(stringAt(object, ...RESTARTS));
  return Number.isSafeInteger(count) && count > 0 ? count : 0;
}

export function withRestarts(manifest: Manifest, restarts: number): Manifest {
  if (restarts === 0 || restarts === restartsOf(manifest)) return manifest;
  return withValuesAt(manifest, { [formatPointer(RESTARTS)]: String(restarts) });
}

export function withPodConfig(manifest: Manifest, config: PodConfig): Manifest {
  const annotations = { ...manifest.metadata.annotations, [ANNOTATIONS.podConfig]: canonicalJson(config) };
  return withRestarts({ ...manifest, metadata: { ...manifest.metadata, annotations } }, config.restarts);
}

/** A ConfigMap or Secret that the pods read. Contents are given as keyed hashes. */
export interface Trigger {
  readonly id: string;
  /** What its Work says. Undefined if there is no Work, or it cannot be opened. */
  readonly wanted: string | undefined;
  /** Its Work is not applied yet. */
  readonly isPending: boolean;
  /** If it is pending: what the cluster has instead. */
  readonly live?: string;
}

export interface RestartPlan {
  readonly config: PodConfig;
  /** The pods roll once this one is applied. Until then they roll for no other either, so that they roll only once. */
  readonly waitsFor: Trigger | undefined;
}

/** `before` is undefined for pods that count as having the data that is in the cluster now. */
export function planRestart(
  before: PodConfig | undefined,
  now: Omit<PodConfig, 'data'>,
  triggers: readonly Trigger[],
  hash: (value: unknown) => string,
): RestartPlan {
  // With the count in the hash, a password that comes back does not look the same.
  const noteOf = (content: string, count: number): [number, string] => [count, hash([count, content])];
  const rows = triggers.map((trigger) => {
    const first = trigger.isPending ? trigger.live : trigger.wanted;
    const note = before?.data[trigger.id] ?? (first === undefined ? undefined : noteOf(first, now.restarts));
    const { wanted, isPending } = trigger;
    const isChanged = note !== undefined && (wanted === undefined ? isPending : noteOf(wanted, note[0])[1] !== note[1]);
    return { trigger, note, isChanged };
  });
  const waitsFor = rows.find(
    ({ trigger, isChanged }) => isChanged && /* mutant: config-before-restart */ trigger.isPending,
  )?.trigger;
  const rolls = !waitsFor && rows.some(({ isChanged }) => isChanged);
  const restarts = now.restarts + Number(rolls);
  const data = rows.flatMap(({ trigger: { id, wanted }, note, isChanged }) => {
    const next = rolls && isChanged && wanted !== undefined ? noteOf(wanted, restarts) : note;
    return next ? [[id, next] as const] : [];
  });
  return { config: { ...now, restarts, data: Object.fromEntries(data) }, waitsFor };
}

/** For a workload whose update is waiting. New data rolls its pods together with that update, and not before. */
export const planRepair: typeof planRestart = (before, now, ...rest) =>
  before ? { config: { ...before, ...now }, waitsFor: undefined } : planRestart(before, now, ...rest);
