import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { generateX25519Identity } from 'age-encryption';
import { describe, expect, it, onTestFinished } from 'vitest';
import { HUB_KEYS_FILE, readHubKeys } from '../../src/admin/joining/key-store.js';
import { parseSites } from '../../src/admin/joining/sites-csv.js';
import { SourceFolder } from '../../src/admin/source-folder.js';
import { TAINTS } from '../../src/api/source/failover.js';
import { drain, uncordon } from '../../src/cli/commands/cordon.js';
import { readIdentities } from '../../src/crypto/age.js';
import { generateSigningKey } from '../../src/crypto/ssh-keys.js';
import { readSetting } from '../../src/fleet/credentials/file.js';
import { loadSource } from '../../src/fleet/loading.js';
import { readDirectory } from '../../src/source/directory.js';

const CLUSTER =
  '# Tromsø\napiVersion: cluster.karmada.io/v1alpha1\nkind: Cluster\nmetadata:\n  name: a\nspec:\n  region: north\n';
const utf16 = (text: string) => Buffer.from(text, 'utf16le');

function saved(name: string, bytes: Buffer) {
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-encodings-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  writeFileSync(join(dir, name), bytes);
  return { dir, file: join(dir, name) };
}

describe.each<[string, (text: string) => Buffer]>([
  ['UTF-8', (text) => Buffer.from(text)],
  ['UTF-8 with a mark', (text) => Buffer.from(`\uFEFF${text}`)],
  ['UTF-16LE', (text) => utf16(`\uFEFF${text}`)],
  ['UTF-16BE', (text) => utf16(`\uFEFF${text}`).swap16()],
])('a file in %s', (_, encode) => {
  it('is edited, and written back in that encoding', async () => {
    const { dir, file } = saved('a.yaml', encode(CLUSTER));
    await drain('a', { dir });
    const [cluster] = (await SourceFolder.open(dir)).source.clusters;
    expect(cluster.spec.taints?.map(({ key }) => key)).toEqual([TAINTS.cordoned, TAINTS.draining]);
    await uncordon('a', { dir });
    expect(readFileSync(file)).toEqual(encode(CLUSTER));
  });

  it('gives its token, keys or sites', async () => {
    expect(readSetting(saved('token', encode('sésame')).file, 'the token')).toBe('sésame');
    const identity = await generateX25519Identity();
    expect(await readIdentities(saved('age.key', encode(`${identity}\r\n`)).file)).toEqual([identity]);
    const { publicKey } = generateSigningKey('hub');
    expect((await readHubKeys(saved(HUB_KEYS_FILE, encode(`${publicKey}\n`)).dir))?.keys).toEqual([publicKey]);
    expect(parseSites(encode('name\na\n')).sites.map(({ name }) => name)).toEqual(['a']);
  });
});

describe.each<[string, (text: string) => Buffer]>([
  ['UTF-16LE', utf16],
  ['UTF-16BE', (text) => utf16(text).swap16()],
])('%s without a byte order mark', (_, encode) => {
  const CAUSE = /UTF-16 without a byte order mark.*Save it as UTF-8/;

  it.each([
    ['a.yaml', CLUSTER],
    ['.gitmadaignore', 'drafts/\n'],
  ])('is refused in %s, with the cause', async (name, text) => {
    const { diagnostics } = await loadSource(await readDirectory(saved(name, encode(text)).dir));
    expect(diagnostics).toMatchObject([
      { file: name, line: 1, code: 'InvalidEncoding', message: expect.stringMatching(CAUSE) },
    ]);
  });

  it('is refused in a token, a key or a list of sites', async () => {
    const { file } = saved('secret', encode('hunter2'));
    expect(() => readSetting(file, 'the token')).toThrow(CAUSE);
    await expect(readIdentities(file)).rejects.toThrow(CAUSE);
    expect(parseSites(encode('name\na\n')).problems[0].message).toMatch(CAUSE);
  });
});
