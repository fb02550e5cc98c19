import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { ALLOWANCES } from './allowances.js';
import { describeFailure } from './campaign.js';
import { simulate, simulateAsJson } from './command.js';
import { generateHistory } from './history/generate.js';
import { node24 } from '../support/node-24.js';
import { MILESTONES } from './outcome.js';

const RUNS = 300;
const node = await node24();

it('keeps every invariant, in histories that reach every situation', { timeout: 600_000 }, async () => {
  const { code, failures, histories, reached, allowanceUses } = await simulateAsJson(node, '--runs', RUNS);
  expect(failures.map(describeFailure).join('\n')).toBe('');
  expect({ code, histories }).toEqual({ code: 0, histories: RUNS });
  const steps = Array.from({ length: RUNS }, (_, index) => generateHistory(index + 1).steps).flat();
  const kinds = new Set(steps.map((step) => `step: ${step.do}`));
  expect([...MILESTONES, ...kinds].filter((name) => !reached[name])).toEqual([]);
  expect(Object.keys(ALLOWANCES).filter((name) => allowanceUses[name] > (ALLOWANCES[name] * RUNS) / 1000)).toEqual([]);
});

it('replays a seed exactly, whichever process and version of Node runs it, and whatever ran before', async () => {
  const together = await simulateAsJson(process.execPath, '--seed', 1, '--runs', 12);
  const [first, second] = [
    await simulateAsJson(node, '--seed', 1, '--runs', 5),
    await simulateAsJson(node, '--seed', 6, '--runs', 7, '--jobs', 2),
  ];
  expect(first.digest).not.toBe(second.digest);
  expect([(first.digest ^ second.digest) >>> 0, first.events + second.events]).toEqual([
    together.digest,
    together.events,
  ]);
});

it('prints the seed of a failure and a minimised history, which fails again when it is replayed', async () => {
  const mutant = ['--mutant', 'cascade-policy'];
  const { code, stdout } = await simulate(node, ...mutant);
  expect(code).toBe(1);
  const seed = Number(/^Seed (\d+) fails\. \[deletions\]/m.exec(stdout)[1]);
  const [history] = /^\{$.*?^\}$/ms.exec(stdout);
  expect(JSON.parse(history).apps.length).toBeLessThan(3);
  expect(JSON.parse(history).steps.length).toBeLessThan(Math.min(3, generateHistory(seed).steps.length));

  const dir = mkdtempSync(join(tmpdir(), 'gitmada-simulation-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const file = join(dir, 'history.json');
  writeFileSync(file, history);
  const violation = /^Minimised: (.*)$/m.exec(stdout)[1];
  expect(await simulate(node, ...mutant, '--replay', file)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining(violation),
  });
  expect(await simulate(node, '--replay', file)).toMatchObject({ code: 0 });
});

it('refuses a flag that it cannot use', async () => {
  expect(await simulate(node, '--runs', 0)).toMatchObject({ code: 2, stderr: expect.stringContaining('at least 1') });
});
