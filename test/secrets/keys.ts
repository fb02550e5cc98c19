import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
import { tokenIn } from '../../src/api/protocol/secrets.js';
import { loadSource } from '../../src/fleet/loading.js';
import { HubAgeKeys } from '../../src/secrets/keys.js';
import { cluster } from '../support/manifests.js';
import { formsOf, keyring } from '../support/secrets.js';
import { tool } from '../support/tools.js';

export const keyed = (name, ...keys) =>
  cluster(name, { annotations: { 'gitmada.io/age-recipients': keys.map(({ recipient }) => recipient).join(', ') } });

/** The real sops and age, and keys by name. Call it at the top of a file. */
export function useKeys() {
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-keys-'));
  const programs = {};
  beforeAll(async () => {
    for (const name of ['sops', 'age', 'age-keygen']) programs[name] = await tool(name);
  }, 600_000);
  afterAll(() => rmSync(dir, { recursive: true, force: true }));
  return keyring(dir, programs);
}

export function expectNoTrace(plaintexts, texts) {
  for (const [where, text] of Object.entries(texts)) {
    // Armor and YAML break long lines.
    const joined = text.replace(/\s+/g, '');
    expect(joined, where).not.toBe('');
    expect(
      plaintexts.flatMap(formsOf).filter((form) => joined.includes(form)),
      where,
    ).toEqual([]);
  }
}

/** Each Secret's data as the hub reads it, and all that is wrong. */
export async function readSecrets(files, keyFile, loader = undefined) {
  const entries = Object.entries(typeof files === 'string' ? { 's.yaml': files } : files);
  const { usable, diagnostics } = await loadSource(
    entries.map(([path, text]) => ({ path, kind: 'file', read: () => Buffer.from(text) })),
    loader,
  );
  const keys = await HubAgeKeys.read(keyFile);
  const problems = [...diagnostics, ...(usable ? await keys.check(usable.source) : [])];
  const opened = await Promise.all((usable?.source.encrypted ?? []).map((file) => keys.open(file)));
  const values = new Map(opened.flatMap((each) => [...each.values]));
  const secrets = [...(usable?.source.templates.values() ?? [])]
    .map(({ variants }) => variants[0].manifest)
    .filter(({ kind }) => kind === 'Secret')
    .map(({ metadata, data = {} }) => [
      metadata.name,
      Object.fromEntries(Object.entries(data).map(([name, value]) => [name, values.get(tokenIn(value)) ?? value])),
    ]);
  const errors = problems.filter(({ severity }) => severity === 'error');
  return { secrets: Object.fromEntries(secrets), errors, problems, source: usable?.source };
}
