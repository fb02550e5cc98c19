import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { LongestFirst } from '../test/support/longest-first.js';

const ROOT = fileURLToPath(new URL('..', import.meta.url)).replaceAll('\\', '/');

/** A test file belongs to the first project that matches its path under test/. */
const PROJECT_OF = [
  ['live', /^live\//],
  // These replace or reload modules of src/, which works only when Vite loads them.
  ['mocking', /\/(read-back|lua-dialect)\.test/],
  // These run Helm or the command line, or try hundreds of histories.
  ['integration', /^decide\/features\/charts\/|properties\.test|^api\/source\/schema\.test/],
  // Pure tests, which start no process or server.
  ['quick', /^(api|base|decide|docs|kinds|overrides|scheduler|state)\//],
  ['integration', /./],
];

function filesOf(project) {
  return readdirSync(`${ROOT}test`, { recursive: true })
    .map((path) => path.replaceAll('\\', '/'))
    .filter((path) => path.endsWith('.test.ts') && PROJECT_OF.find(([, pattern]) => pattern.test(path))[0] === project)
    .map((path) => `test/${path}`);
}

const unit = (name) => ({ name, include: filesOf(name), testTimeout: 180_000, hookTimeout: 300_000, maxWorkers: 3 });

/** Node itself loads src/, once for each worker. Loading and warming it up again for each file would cost more than most tests. */
const SHARED_MODULES = {
  isolate: false,
  setupFiles: ['test/support/between-files.ts'],
  execArgv: ['--import', new URL('../test/support/typescript.js', import.meta.url).href],
  server: { deps: { external: [new RegExp(`^${ROOT.replace(/[^\w/]/g, '\\$&')}src/`)] } },
};

export default defineConfig({
  test: {
    sequence: { sequencer: LongestFirst },
    projects: [
      { test: { ...unit('quick'), ...SHARED_MODULES } },
      { test: { ...unit('integration'), ...SHARED_MODULES } },
      { test: unit('mocking') },
      {
        test: {
          ...SHARED_MODULES,
          name: 'live',
          include: ['test/live/**/*.test.ts'],
          globalSetup: ['test/support/control-planes/global-setup.ts'],
          testTimeout: 240_000,
          hookTimeout: 300_000,
          // More files than cores, because each spends much of its time waiting for controllers.
          maxWorkers: 4,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
