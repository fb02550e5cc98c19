import { readdirSync } from 'node:fs';
import { expect, it } from 'vitest';
import { describeFailure } from './campaign.js';
import { tallyOf } from './command.js';
import { MUTANTS } from './mutants.js';

const SCHEDULES = 2;
const files = readdirSync(new URL('regressions', import.meta.url));

it('has a history for each mutant, and no other', () => {
  expect(files.toSorted()).toEqual(
    Object.keys(MUTANTS)
      .map((name) => `${name}.json`)
      .sort(),
  );
});

it('keeps its promises in the histories that catch the mutants', async () => {
  const paths = files.map((file) => `test/simulation/regressions/${file}`);
  const { failures, histories } = await tallyOf('--replay', ...paths, '--schedules', SCHEDULES, '--keep-going');
  expect(failures.map(describeFailure).join('\n')).toBe('');
  expect(histories).toBe(files.length * SCHEDULES);
});
