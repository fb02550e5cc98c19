import type { JsonObject } from '../../base/json.js';
import { scalarsIn } from '../build/stderr.js';
import { type ChartInputs, refersOutside, textsIn } from './contents.js';

/** What a chart's text, its dependencies and its values mention. Each trait errs towards true. Plain JSON. */
export interface ChartTraits {
  /** Two runs with the same inputs may differ. */
  readonly mayGenerate: boolean;
  readonly readsClock: boolean;
  readonly usesLookup: boolean;
  /** An upgrade may render differently from an install. */
  readonly readsReleaseState: boolean;
  /** The chart may depend on the cluster's version or APIs. */
  readonly readsCapabilities: boolean;
  /** A schema refers to a URL or another file, so Helm must not check the values. */
  readonly hasRemoteSchema: boolean;
}

export function traitsOf({ files }: ChartInputs, values: JsonObject): ChartTraits {
  const texts = [...textsIn(files.values()), ...scalarsIn(values)];
  const mentions = (pattern: RegExp): boolean => texts.some((text) => pattern.test(text));
  return {
    mayGenerate: true,
    readsClock: mentions(/\{\{[^{}]*\bnow\b/),
    usesLookup: mentions(/\blookup\b/),
    readsReleaseState: mentions(/IsUpgrade|IsInstall|Release\.Revision/),
    readsCapabilities: mentions(/Capabilities|kubeVersion/),
    hasRemoteSchema: texts.some(refersOutside),
  };
}
