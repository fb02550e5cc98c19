import type { AllChartValues, ChartValues, ValuesRevision } from '../../api/ledger/chart-values.js';
import { ensure } from '../../base/collections.js';
import { isObject } from '../../base/json.js';
import { cachedPerObject } from '../../decide/model/derived.js';
import type { HubAgeKeys } from '../keys.js';
import type { RealRender } from './masked-release.js';

/** The plaintext of a `ValuesRevision`. */
export interface OpenRevision extends RealRender {
  /** Stand for live values that the hub has adopted, and that an agent may therefore overwrite. */
  readonly marks: readonly string[];
}

/** Undefined if none of the hub's keys opens it. */
export async function openRevision(
  { ciphertext }: ValuesRevision,
  keys: HubAgeKeys,
): Promise<OpenRevision | undefined> {
  const opened = await keys.decryptJson(ciphertext);
  return isObject(opened) ? (opened as unknown as OpenRevision) : undefined;
}

const byRevision = cachedPerObject((all: AllChartValues) => {
  const index = new Map<string, Map<string, ChartValues>>();
  for (const values of all.values()) {
    for (const { id } of values.revisions)
      ensure(index, id, () => new Map<string, ChartValues>()).set(values.cluster, values);
  }
  return index;
});

/** The record that has a cluster's values for the tokens of a values id. */
export function valuesWith(all: AllChartValues | undefined, id: string, cluster: string): ChartValues | undefined {
  return all && byRevision(all).get(id)?.get(cluster);
}
