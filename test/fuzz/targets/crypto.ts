import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AgeError, decrypt, encrypt, readIdentities, recipientOf } from '../../../src/crypto/age.js';
import { openSops } from '../../../src/crypto/sops.js';
import { generateSigningKey, parsePublicKeys, parseSigningKey, verifierOf } from '../../../src/crypto/ssh-keys.js';
import { signPayload, signerOfPayload } from '../../../src/crypto/ssh-signature.js';
import { KeyError, strings } from '../../../src/crypto/ssh-wire.js';
import { splitSignature, withSignature } from '../../../src/git/objects/signature.js';
import { parseFile } from '../../../src/source/parse/parse-file.js';
import { maskGeneratorFile } from '../../../src/source/sops/generator-files.js';
import { maskSops } from '../../../src/source/sops/mask.js';
import { signerOf } from '../../../src/state/trust.js';
import { yamlOf } from '../../support/manifests.js';
import { mutateBytes, mutateList, mutateText } from '../harness/mutate.js';
import type { FuzzRandom } from '../harness/random.js';
import { type Target, refuse, shared } from '../harness/target.js';
import { sampleSecret } from '../sample-fleet.js';

export const secretSample = shared(sampleSecret);

/** Changes one of SSH's length-prefixed strings, at any depth, and fixes the lengths around it. */
function mutateWire(random: FuzzRandom, data: Buffer): Buffer {
  const starts = [...data.keys()].filter(
    (at) => at + 4 <= data.length && data.readUInt32BE(at) <= data.length - at - 4,
  );
  if (starts.length === 0 || random.oneIn(4)) return mutateBytes(random, data, ['sha256', 'ssh-rsa', 'aes256-ctr']);
  const start = random.pick(starts);
  const end = start + 4 + data.readUInt32BE(start);
  const inner = mutateWire(random, data.subarray(start + 4, end));
  return Buffer.concat([data.subarray(0, start), strings(inner), data.subarray(end)]);
}

/** Mostly changes the bytes within the armor. */
function mutateArmored(random: FuzzRandom, text: string, change: (random: FuzzRandom, data: Buffer) => Buffer): string {
  if (random.oneIn(4)) return mutateText(random, text);
  return text.replace(/(?<=-\n)[^-]+/, (encoded) =>
    change(random, Buffer.from(encoded, 'base64'))
      .toString('base64')
      .replace(/.{1,64}/g, '$&\n'),
  );
}

const sshSample = shared(() => {
  const { privateText, publicKey } = generateSigningKey('sample');
  const payload = Buffer.from(`tree ${'a'.repeat(40)}\nauthor A <a@b> 1 +0000\ncommitter A <a@b> 1 +0000\n\nSigned\n`);
  return { privateText, publicKey, payload, signature: signPayload(payload, parseSigningKey(privateText)) };
});

const signature: Target = {
  corpus: sshSample,
  mutate: (random, { payload, signature }) =>
    random.oneIn(3)
      ? Buffer.from(mutateText(random, `${withSignature(payload, signature)}`, ['\ngpgsig ', '\n ']))
      : withSignature(payload, mutateArmored(random, signature, mutateWire)),
  extremes: { 'a signature of a million lines': ({ payload }) => withSignature(payload, 'A\n'.repeat(1e6)) },
  giants: {
    // The largest commit that is checked is the proof in a report.
    'a signature of 32 MiB': () => Buffer.concat([Buffer.from('tree\ngpgsig '), Buffer.alloc(2 ** 25, 'A\n ')]),
  },
  read(commit) {
    const signer = signerOf(commit);
    return 'key' in signer ? signer.key : refuse(signer.fault);
  },
  use(key, commit, { publicKey, payload }) {
    if (key === publicKey) assert.deepEqual(splitSignature(commit).payload, payload, 'a forged commit verifies');
  },
};

const privateKey: Target = {
  corpus: sshSample,
  cost: 4,
  mutate: (random, { privateText }) => mutateArmored(random, privateText, mutateWire),
  extremes: { 'ten million line breaks': ({ privateText }) => privateText.replace('\n', '\n'.repeat(1e7)) },
  errors: [KeyError],
  read: (text) => parseSigningKey(text),
  use: (key, _, { payload }) => assert.equal(signerOfPayload(payload, signPayload(payload, key)), key.publicKey),
};

const publicKeys: Target = {
  corpus: sshSample,
  mutate(random, { publicKey }) {
    const blob = Buffer.from(publicKey.split(' ')[1], 'base64');
    if (random.oneIn(3)) return `ssh-ed25519 ${mutateWire(random, blob).toString('base64')}`;
    const text = `# keys\n${publicKey} me\nhub@example.com namespaces="git,file" ${publicKey}\n`;
    return mutateText(random, text, ['@revoked ', 'cert-authority ', 'valid-after="2030" ', 'ssh-rsa']);
  },
  extremes: {
    'a million spaces': () => `${' '.repeat(1e6)}ssh-ed25519${' '.repeat(1e6)}!`,
    '100,000 options': () => 'namespaces="'.repeat(100_000),
  },
  errors: [KeyError],
  read: (text) => parsePublicKeys(text),
  use(keys) {
    keys.slice(0, 3).forEach(verifierOf);
    assert.deepEqual(parsePublicKeys(keys.join('\n')), keys);
  },
};

const PLAINTEXTS = ['correct-horse', 'dHIwdWI0ZG9y'];
const secret = {
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'db', generation: 1, finalizers: ['a/b'] },
  immutable: true,
  stringData: { password: PLAINTEXTS[0] },
  data: { token: PLAINTEXTS[1] },
};
const SOPS_WORDS = [
  '&a ',
  '*a',
  '!!binary ',
  '? ',
  '\n---\n',
  'sops',
  'key_groups',
  'int',
  '1e+300',
  '~',
  '- ',
  'items',
];

const sops: Target = {
  async corpus(dir) {
    const { encrypt, identity } = await secretSample(dir);
    const seeds = [
      encrypt('two.yaml', yamlOf(secret, { ...secret, metadata: { name: 'other' } })),
      encrypt('one.json', JSON.stringify(secret)),
      encrypt('mac.yaml', yamlOf(secret), '--mac-only-encrypted'),
    ];
    return { seeds, identity };
  },
  cost: 20,
  mutate(random, { seeds }) {
    const text = random.pick<string>(seeds);
    // Most of the file is ciphertext, where every mutation causes the same error, so split the ciphertext from the
    // rest.
    const parts = text.split(/(ENC\[.*?\]|-----BEGIN[^]*?END AGE)/);
    const index = random.oneIn(4) ? random.below(parts.length) : 2 * random.below(parts.length / 2);
    if (random.oneIn(10)) return mutateList(random, parts, () => random.pick(parts)).join('');
    return parts.with(index, mutateText(random, parts[index], SOPS_WORDS)).join('');
  },
  extremes: {
    'a value of 4 MiB': ({ seeds }) => seeds[0].replace('GCM,data:', `$&${'A'.repeat(2 ** 22)}`),
    '100,000 levels': ({ seeds }) => `deep: ${'['.repeat(1e5)}${']'.repeat(1e5)}\n${seeds[0]}`,
    '190 levels': ({ seeds }) => `deep: ${'['.repeat(190)}${'a,'.repeat(5000)}${']'.repeat(190)}\n${seeds[0]}`,
  },
  async read(text, { identity }) {
    const masked = maskSops('secret.yaml', text);
    if ('refusal' in masked) refuse(masked.refusal.message.slice(0, 30));
    parseFile('secret.yaml', masked.text);
    const opened = await openSops(masked.encrypted ?? refuse('not a SOPS file'), [identity]);
    return 'failure' in opened ? refuse(opened.failure) : opened.plaintexts;
  },
  use(plaintexts) {
    assert.deepEqual([...new Set([...plaintexts.values()].map(String))].sort(), PLAINTEXTS, 'a forged file opens');
  },
};

const sopsEnv: Target = {
  ...sops,
  async corpus(dir) {
    const { encrypt, identity } = await secretSample(dir);
    const text = `# A comment\nstringData=${PLAINTEXTS[0]}\ndata=${PLAINTEXTS[1]}\nHOST=db\n`;
    return { seeds: [encrypt('db.env', text)], identity };
  },
  extremes: {
    '100,000 levels': ({ seeds }) => `sops_age${'__list_0'.repeat(1e5)}=a\n${seeds[0]}`,
    '100,000 keys': ({ seeds }) =>
      Array.from({ length: 1e5 }, (_, index) => `sops_kms__list_${index}__map_arn=a\n`).join('') + seeds[0],
  },
  async read(text, { identity }) {
    const masked = maskGeneratorFile('db.env', text) ?? refuse('not a SOPS file');
    if ('refusal' in masked) refuse(masked.refusal.message.slice(0, 30));
    const opened = await openSops(masked.encrypted, [identity]);
    return 'failure' in opened ? refuse(opened.failure) : opened.plaintexts;
  },
};

const age: Target = {
  async corpus(dir) {
    const { identity, recipient } = await secretSample(dir);
    return { identity, armored: await encrypt('plaintext', [recipient]) };
  },
  cost: 10,
  mutate: (random, { armored }) =>
    random.oneIn(10)
      ? armored.replaceAll('\n', random.pick(['\r\n', '\r', ' \n']))
      : mutateArmored(random, armored, (_, data) =>
          mutateBytes(random, data, ['\n-> X25519 ', '\n-> scrypt a 30\n', '\n--- ']),
        ),
  extremes: { 'a million lines': ({ armored }) => armored.replace('\n', '\n'.repeat(1e6)) },
  read: async (armored, { identity }) => (await decrypt(armored, [identity])) ?? refuse('damaged'),
  use: (plaintext) => assert.equal(`${plaintext}`, 'plaintext'),
};

const ageKeys: Target = {
  corpus: async (dir) => ({ text: (await secretSample(dir)).keyText, file: join(dir, 'mutated.key') }),
  cost: 10,
  mutate: (random, { text }) =>
    Buffer.from(random.oneIn(5) ? `\ufeff${text}` : mutateText(random, text), random.oneIn(5) ? 'utf16le' : 'utf8'),
  extremes: { 'a key of 1 MiB': () => Buffer.from(`AGE-SECRET-KEY-1${'Q'.repeat(2 ** 20)}`) },
  errors: [AgeError],
  read(bytes, { file }) {
    writeFileSync(file, bytes);
    return readIdentities(file);
  },
  use: ([identity]) => recipientOf(identity),
};

export const cryptoTargets = {
  'ssh-signature': signature,
  'ssh-private-key': privateKey,
  'ssh-public-keys': publicKeys,
  sops,
  'sops-env': sopsEnv,
  age,
  'age-keys': ageKeys,
};
