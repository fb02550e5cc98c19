import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, vi } from 'vitest';
import { tool } from '../support/tools.js';

/** Puts the real helm and kustomize on PATH for one test file, with a cache folder of its own. */
export function usePrograms() {
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-programs-'));
  const paths = { helm: '', kustomize: '' };
  beforeAll(async () => {
    for (const name of Object.keys(paths)) paths[name] = await tool(name);
    vi.stubEnv('PATH', [...Object.values(paths).map(dirname), process.env.PATH].join(delimiter));
    vi.stubEnv('GITMADA_CACHE_DIR', join(dir, 'cache'));
  }, 600_000);
  afterAll(() => {
    vi.unstubAllEnvs();
    rmSync(dir, { recursive: true, force: true });
  });

  const folder = () => mkdtempSync(join(dir, 'each-'));
  /** An environment in which each program notes its arguments, folder and variables, and then is the real one. */
  const watched = () => {
    const bin = folder();
    const log = join(bin, 'log');
    writeFileSync(log, '');
    for (const [name, path] of Object.entries(paths)) {
      const script = `#!/bin/sh\necho "${name} $1 $PWD $(export -p | while read -r line; do printf '%s ' "$line"; done)" >> '${log}'\nexec '${path}' "$@"\n`;
      writeFileSync(join(bin, name), script, { mode: 0o755 });
    }
    const runs = () =>
      readFileSync(log, 'utf8')
        .split('\n')
        .filter((line) => line && !line.startsWith('helm version'));
    return { env: { PATH: bin, GITMADA_CACHE_DIR: join(bin, 'cache') }, runs };
  };
  return { paths, folder, watched };
}

export const chartOf = (name, spec, metadata = {}) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Chart',
  metadata: { name, namespace: 'apps', ...metadata },
  spec,
});

export const CHART_YAML = 'apiVersion: v2\nname: app\nversion: 1.0.0\n';
