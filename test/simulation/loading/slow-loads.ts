// Stands in for the hub's choice of a source, so that a history can make loads as slow as Helm can be.
import { chooseSource as choose } from '../../../src/hub/read/source-choice.js';
import type { Clock } from '../../../src/runtime/clock.js';

export { keepSource } from '../../../src/hub/read/source-choice.js';

/** By the clock of a hub's process: the wait before a commit is loaded, if there is one. */
export const loadDelays = new WeakMap<Clock, (commit: string | undefined) => Promise<void> | undefined>();

export const chooseSource: typeof choose = (commit, ledger, options) => {
  const delay = loadDelays.get((options as typeof options & { clock: Clock }).clock)?.(commit);
  return delay ? delay.then(() => choose(commit, ledger, options)) : choose(commit, ledger, options);
};
