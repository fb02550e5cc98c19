// Maintains `managedFields`. The entries have no `time`, and the model's own controllers have no entries.
import type { Manifest } from '../../../src/api/kubernetes/identity.js';
import { type Fields, changedFields, fieldsIn, isEmpty, minus, overlay, plus, prune } from './field-sets.js';

export interface Manager {
  readonly manager: string;
  readonly operation: 'Apply' | 'Update';
  readonly subresource?: 'status';
}

type Entry = Manager & { apiVersion: string; fieldsType: string; fieldsV1: Fields };

const entriesOf = (object: Manifest | undefined): Entry[] => (object?.metadata.managedFields as any) ?? [];
const isOf = (entry: Manager, { manager, operation, subresource }: Manager) =>
  entry.manager === manager && entry.operation === operation && entry.subresource === subresource;

/** The part of an object that can be owned. */
function ownable(object: Manifest | undefined, builtin: boolean): any {
  if (!object) return builtin ? { metadata: {}, spec: {} } : { metadata: {} };
  const { apiVersion, kind, metadata, ...rest } = object;
  const { labels, annotations, finalizers, ownerReferences } = metadata;
  return { ...rest, metadata: { labels, annotations, finalizers, ownerReferences } };
}

/** Every manager loses the fields that were changed or removed. `own` computes the writer's new entry. */
function reassign(
  entries: readonly Entry[],
  [before, after]: readonly [Manifest | undefined, Manifest],
  writer: Manager,
  builtin: boolean,
  own: (kept: Fields | undefined, changed: Fields | undefined) => Fields | undefined,
): Manifest {
  const [from, to] = [ownable(before, builtin), ownable(after, builtin)];
  const changed = changedFields(from, to, builtin);
  const lost = before && plus(changed, changedFields(to, from, builtin));
  const result: Entry[] = [];
  let kept;
  for (const entry of entries) {
    const fieldsV1 = minus(entry.fieldsV1, lost);
    if (isOf(entry, writer)) kept = fieldsV1;
    else if (fieldsV1) result.push({ ...entry, fieldsV1 });
  }
  const fieldsV1 = own(kept, changed);
  if (fieldsV1) result.push({ ...writer, apiVersion: after.apiVersion, fieldsType: 'FieldsV1', fieldsV1 });
  result.sort((a, b) => (orderOf(a) < orderOf(b) ? -1 : 1));
  return { ...after, metadata: { ...after.metadata, managedFields: result as any } };
}

const orderOf = ({ operation, manager, subresource }: Manager) => `${operation} ${manager} ${subresource ?? ''}`;

/** A create or a patch: the writer gains what it changed. It may also rewrite the entries, or clear them with `[{}]`. */
export function recordUpdate(before: Manifest | undefined, after: Manifest, writer: Manager, builtin: boolean) {
  const entries = entriesOf(after.metadata.managedFields ? after : before).filter((entry) => !isEmpty(entry));
  if (before && entries.length === 0) return { ...after, metadata: { ...after.metadata, managedFields: undefined } };
  return reassign(entries, [before, after], writer, builtin, plus);
}

/** A forced server-side apply. */
export function applyOnto(live: Manifest | undefined, applied: Manifest, writer: Manager, builtin: boolean): Manifest {
  const { 'f:metadata': metadata, ...rest } = fieldsIn(ownable(applied, builtin), builtin);
  const all = isEmpty(metadata) ? rest : { ...rest, 'f:metadata': metadata };
  const claimed = isEmpty(all) ? undefined : all;
  if (!live) return reassign([], [applied, applied], writer, builtin, () => claimed);

  const earlier = { manager: 'before-first-apply', operation: 'Update' } as const;
  const entries = entriesOf(live.metadata.managedFields ? live : recordUpdate(undefined, live, earlier, builtin));
  let merged = overlay(live, applied, builtin);
  const once = entries.find((entry) => isOf(entry, writer))?.fieldsV1;
  if (once && minus(once, claimed)) {
    const others = entries.filter((entry) => !isOf(entry, writer)).map((entry) => entry.fieldsV1);
    merged = prune(merged, once, others.reduce<Fields | undefined>(plus, claimed), builtin);
  }
  return reassign(entries, [live, merged], writer, builtin, () => claimed);
}
