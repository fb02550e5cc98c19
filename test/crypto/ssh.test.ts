import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { generateSigningKey, parsePublicKeys, parseSigningKey } from '../../src/crypto/ssh-keys.js';
import { signPayload, signerOfPayload } from '../../src/crypto/ssh-signature.js';
import { KeyError, armor, unarmor } from '../../src/crypto/ssh-wire.js';
import { distrust, signingStore } from '../../src/state/trust.js';
import { tool } from '../support/tools.js';

const dir = mkdtempSync(join(tmpdir(), 'gitmada-ssh-'));
afterAll(() => rmSync(dir, { recursive: true }));
let keygen;
beforeAll(async () => {
  keygen = await tool('ssh-keygen');
  git('init', '--quiet');
}, 600_000);

const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
const run = (program, args, input = undefined) => execFileSync(program, args, { cwd: dir, env, input, stdio: 'pipe' });
const settings = () =>
  [
    'user.name=test',
    'user.email=test@example.invalid',
    'gpg.format=ssh',
    `gpg.ssh.program=${keygen}`,
    'gpg.ssh.allowedSignersFile=allowed',
  ].flatMap((each) => ['-c', each]);
const git = (...args) => run('git', [...settings(), ...args]);
const stockKey = (name, ...args) => (run(keygen, ['-q', '-f', name, ...args]), readFileSync(join(dir, name), 'utf8'));

const ours = generateSigningKey('ours');
const key = parseSigningKey(ours.privateText);

it('writes keys that ssh-keygen reads, and reads those that it writes', () => {
  writeFileSync(join(dir, 'ours'), ours.privateText, { mode: 0o600 });
  expect(String(run(keygen, ['-y', '-f', 'ours']))).toBe(`${ours.publicKey} ours\n`);
  const stock = parseSigningKey(stockKey('stock', '-t', 'ed25519', '-N', '').replaceAll('\n', '\r\n'));
  expect(
    parsePublicKeys(`# keys\n\nops@example.invalid namespaces="git" ${readFileSync(join(dir, 'stock.pub'))}`),
  ).toEqual([stock.publicKey]);
});

it('says what is wrong with a key that it cannot use', () => {
  expect(() => parseSigningKey(stockKey('locked', '-t', 'ed25519', '-N', 'a passphrase', '-a', '1'))).toThrow(
    'passphrase',
  );
  expect(() => parseSigningKey(stockKey('curve', '-t', 'ecdsa', '-N', ''))).toThrow('not an Ed25519 key');
  expect(() => parseSigningKey(ours.publicKey)).toThrow('not an OpenSSH private key');
  expect(() => parsePublicKeys(`${ours.publicKey}\n${readFileSync(join(dir, 'curve.pub'))}`)).toThrow('Line 2');
  expect(() => parsePublicKeys(`* valid-before="20200101" ${ours.publicKey}`)).toThrow('options');
});

it('signs commits that git verify-commit accepts', () => {
  const store = signingStore({ signing: () => key });
  const commit = store.writeCommit({
    tree: store.writeTree([]),
    parents: [],
    message: 'Signed\n\nA: b\n',
    author: { name: 'a', email: 'a@example.invalid' },
    time: Date.now(),
  });
  run('git', ['hash-object', '-w', '-t', 'commit', '--stdin'], store.read(commit).data);
  writeFileSync(join(dir, 'allowed'), `* ${generateSigningKey('').publicKey}\n`);
  expect(() => git('verify-commit', commit)).toThrow();
  writeFileSync(join(dir, 'allowed'), `* ${ours.publicKey}\n`);
  expect(() => git('verify-commit', commit)).not.toThrow();
});

it('verifies commits that git signs, and no changed byte of them', () => {
  writeFileSync(join(dir, 'signer'), ours.privateText, { mode: 0o600 });
  git('-c', 'user.signingKey=signer', 'commit', '--quiet', '--allow-empty', '-S', '-m', 'Süß\n\ngpgsig in the message');
  const commit = git('cat-file', 'commit', 'HEAD');
  expect(distrust(commit, [ours.publicKey])).toBeUndefined();
  expect(distrust(commit, [generateSigningKey('').publicKey]).reason).toBe('UntrustedKey');
  expect(distrust(Buffer.from(String(commit).replace('Süß', 'Sauer')), [ours.publicKey]).reason).toBe('BadSignature');
  git('commit', '--quiet', '--allow-empty', '-m', 'Plain');
  expect(distrust(git('cat-file', 'commit', 'HEAD'), [ours.publicKey]).reason).toBe('Unsigned');
});

it('takes no signature that was made for another purpose', () => {
  writeFileSync(join(dir, 'purpose'), ours.privateText, { mode: 0o600 });
  const signed = (namespace) =>
    signerOfPayload(Buffer.from('text'), String(run(keygen, ['-Y', 'sign', '-n', namespace, '-f', 'purpose'], 'text')));
  expect(signed('git')).toBe(ours.publicKey);
  expect(signed('file')).toBeUndefined();
});

it('refuses damaged signatures and keys without crashing', () => {
  const payload = Buffer.from('text');
  const damage = (label, text, at, byte, cut) => {
    const data = unarmor(label, text);
    data[at % data.length] ^= byte;
    return armor(label, cut ? data.subarray(0, at % data.length) : data);
  };
  fc.assert(
    fc.property(fc.nat(), fc.integer({ min: 1, max: 255 }), fc.boolean(), (at, byte, cut) => {
      expect(
        signerOfPayload(payload, damage('SSH SIGNATURE', signPayload(payload, key), at, byte, cut)),
      ).toBeUndefined();
      try {
        parseSigningKey(damage('OPENSSH PRIVATE KEY', ours.privateText, at, byte, cut));
      } catch (error) {
        expect(error).toBeInstanceOf(KeyError);
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});
