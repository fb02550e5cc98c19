import { expect, it } from 'vitest';
import { tallyOf } from './command.js';
import { MUTANTS } from './mutants.js';

/** A change to the product shifts every race, so a history is tried under one schedule after another until it fails. */
const SCHEDULES = 400;

// To replace a history, save the one that `npm run simulate -- --mutant NAME --runs 10000` prints.
it.for(Object.keys(MUTANTS))('catches a product without %s', async (name) => {
  const replay = ['--replay', `test/simulation/regressions/${name}.json`, '--schedules', SCHEDULES];
  const { code, failures } = await tallyOf(...replay, '--mutant', name, '--no-shrink');
  expect(failures.map(({ violation }) => violation.promise)).toEqual([MUTANTS[name].breaks]);
  expect(code).toBe(1);
});
