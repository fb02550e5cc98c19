import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { DIAGNOSTIC_CODES } from '../../src/api/diagnostic-codes.js';

const SRC = fileURLToPath(new URL('../../src', import.meta.url));

// The type checker holds the other direction: a code that is not in the table does not compile.
it('lists no code that src/ does not use', () => {
  const code = readdirSync(SRC, { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('.ts') && !path.endsWith('diagnostic-codes.ts'))
    .map((path) => readFileSync(join(SRC, path), 'utf8'))
    .join('\n');
  const quoted = new Set(Array.from(code.matchAll(/'([A-Z]\w+)'/g), ([, word]) => word));
  expect(Object.keys(DIAGNOSTIC_CODES).filter((each) => !quoted.has(each))).toEqual([]);
});

it('describes every code in a whole sentence', () => {
  expect(Object.entries(DIAGNOSTIC_CODES).filter(([, text]) => !/^\S.{30,}\.$/.test(text))).toEqual([]);
});
