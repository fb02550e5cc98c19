import { afterAll, expect, test } from 'vitest';
import { Fuzzer, describeFinding } from './fuzzer.js';
import { minimise } from './minimise.js';

const fuzzer = new Fuzzer(new URL('faulty-targets.ts', import.meta.url));
afterAll(() => fuzzer.close());

test('counts what is accepted and refused, alike for one seed', async () => {
  const run = (seed) => fuzzer.fuzz('sound', { runs: 1200, seed });
  const first = await run(1);
  expect([first.cases, first.refusals.size, first.findings]).toEqual([1200, 1, []]);
  expect(await run(1)).toEqual(first);
  expect((await run(2)).accepted).not.toBe(first.accepted);
});

test.each([
  ['untyped', 'untyped error'],
  ['overflowing', 'untyped error'],
  ['unsafe', 'unsafe value'],
  ['exiting', 'crash'],
])('catches the parser %s, and prints the smallest input', async (target, kind) => {
  const { findings } = await fuzzer.fuzz(target, { runs: 20, seed: 7, minimiseMs: 100_000 });
  expect(findings).toMatchObject([{ kind, input: 'X' }]);
  expect(describeFinding(findings[0])).toMatch(new RegExp(`^${target}: ${kind} with --seed 7.*input: 'X'`, 's'));
});

test.each([
  ['spinning', 'hang'],
  ['waiting', 'hang'],
  ['heap', 'memory'],
  ['buffers', 'memory'],
])('stops the parser %s at its cap, and names the input', async (target, kind) => {
  const { findings } = await fuzzer.fuzz(target, { runs: 20, seed: 7, minimiseMs: 0 });
  expect(findings).toMatchObject([{ kind, input: expect.stringContaining('X') }]);
});

test('minimises the lists, text and bytes within an input', async () => {
  const input = { kept: 1, parts: ['no', { bytes: Buffer.from('a needle b') }, 'no'] };
  const fails = async ({ parts }) => parts.some(({ bytes }) => bytes?.includes('needle'));
  expect(await minimise(input, fails, () => false)).toEqual({ kept: 1, parts: [{ bytes: Buffer.from('needle') }] });
});
