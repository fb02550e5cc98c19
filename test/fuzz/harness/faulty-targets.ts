// Parsers with one deliberate bug each, to test the fuzzer. An `X` in the input triggers the bug.
import type { Target } from './target.js';

class TypedError extends Error {}

function faulty(fault: () => unknown, rest: Partial<Target> = {}): Target {
  return {
    mutate: (random) => random.pick(['fine', 'fine', 'refused', 'aX']),
    errors: [TypedError],
    read(text) {
      if (text === 'refused') throw new TypedError();
      return text.includes('X') ? fault() : text;
    },
    ...rest,
  };
}

function forever(step: (kept: unknown[]) => unknown): never {
  for (const kept = []; ;) step(kept);
}

const recurse = () => recurse() + 1;

export const targets = {
  sound: faulty(() => 'fine'),
  spinning: faulty(() => forever(() => undefined), { caps: { cpuMs: 300 } }),
  waiting: faulty(() => new Promise(() => undefined), { mutate: () => 'X', caps: { wallMs: 200 } }),
  heap: faulty(() => forever((kept) => kept.push(Array(1e5).fill(0.5))), { caps: { memoryMib: 64 } }),
  buffers: faulty(() => forever((kept) => kept.push(Buffer.alloc(2 ** 20, 1))), { caps: { memoryMib: 64 } }),
  exiting: faulty(() => process.exit(3)),
  untyped: faulty(() => null.length, { mutate: (random) => [Buffer.from('ab'), `${random.below(1e9)}X...`].join() }),
  overflowing: faulty(recurse),
  unsafe: faulty(() => undefined, { use: (value) => value.length }),
};
