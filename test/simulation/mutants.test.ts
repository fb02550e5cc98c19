import { readFileSync, readdirSync } from 'node:fs';
import { afterAll, expect, it } from 'vitest';
import { describeFailure } from './campaign.js';
import { MUTANTS } from './mutants.js';
import { node24 } from '../support/node-24.js';
import { forkSearcher } from './searchers.js';

const names = Object.keys(MUTANTS);
const searcher = forkSearcher(names, await node24());
afterAll(() => searcher.stop());

/** To replace a history, save the one that `npm run simulate -- --mutant NAME --runs 10000` prints. */
function replay(name, options) {
  const history = JSON.parse(readFileSync(new URL(`regressions/${name}.json`, import.meta.url), 'utf8'));
  return searcher.search({ history, seed: history.seed, runs: 1, shrink: false, ...options });
}

it('has a history for each mutant, and no other', () => {
  const files = readdirSync(new URL('regressions', import.meta.url));
  expect(files.toSorted()).toEqual(names.map((name) => `${name}.json`).sort());
});

it.for(names)('catches a product without %s, and passes the product itself', async (name) => {
  const { breaks } = MUTANTS[name];
  // A change to the product shifts every race, so the history is tried under one schedule after another until it fails.
  const mutated = await replay(name, { mutant: name, only: breaks, schedules: 400 });
  expect(mutated.failures.map(({ violation }) => violation.invariant)).toEqual([breaks]);

  const { failures, histories } = await replay(name, { schedules: 2, keepGoing: true });
  expect(failures.map(describeFailure).join('\n')).toBe('');
  expect(histories).toBe(2);
});
