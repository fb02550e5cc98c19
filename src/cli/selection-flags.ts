import type { LabelQuery } from '../api/kubernetes/label-query.js';
import { UsageError } from '../base/usage-error.js';
import { type Selection, parseKindAndName } from '../status/selection/selection.js';

export interface SelectionFlags {
  /** The `KIND/NAME` arguments. */
  readonly names?: readonly string[];
  readonly namespace?: string;
  readonly selector?: LabelQuery;
  readonly cluster?: readonly string[];
}

export function selectionFrom({ names = [], namespace, selector, cluster }: SelectionFlags): Selection {
  // A script's variable that is not set must not silently change what is judged.
  if (namespace === '') throw new UsageError('--namespace is empty. Name a namespace, or leave the flag out.');
  if (selector?.length === 0) throw new UsageError('--selector is empty. Give a label, or leave the flag out.');
  return { names: names.map(parseKindAndName), namespace, selector, clusters: cluster };
}
