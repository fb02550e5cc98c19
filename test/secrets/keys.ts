import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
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
