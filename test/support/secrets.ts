import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { yamlOf } from './manifests.js';

export const ONLY_DATA = ['--encrypted-regex', '^(data|stringData)$'];

export const secret = (name, stringData, rest = {}) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name },
  stringData,
  ...rest,
});

export const base64 = (text) => Buffer.from(text).toString('base64');

/** Age keys by name, kept in `dir`. `programs` has the paths of sops, age and age-keygen by the time they are used. */
export function keyring(dir, programs) {
  const keys = new Map();
  const run = (name, args, { input = '', env = {} } = {}) =>
    execFileSync(programs[name], args, { input, cwd: dir, env: { HOME: dir, ...env }, stdio: 'pipe' }).toString();
  const write = (name, text) => (writeFileSync(join(dir, name), text), join(dir, name));
  const key = (name) => {
    const file = join(dir, `${name}.key`);
    if (!keys.has(name)) {
      run('age-keygen', ['-o', file]);
      keys.set(name, { file, text: readFileSync(file, 'utf8'), recipient: run('age-keygen', ['-y', file]).trim() });
    }
    return keys.get(name);
  };
  return {
    key,
    write,
    /** Objects, or text, as sops encrypts them. */
    encrypt(content, { to = ['hub'], args = ONLY_DATA, name = 'plain.yaml', env = {} } = {}) {
      const recipients = to.length > 0 ? ['--age', to.map((each) => key(each).recipient).join()] : [];
      const file = write(name, typeof content === 'string' ? content : yamlOf(content));
      return run('sops', ['--encrypt', ...recipients, ...args, file], { env });
    },
    decrypt: (text, name = 'encrypted.yaml') =>
      run('sops', ['--decrypt', write(name, text)], { env: { SOPS_AGE_KEY_FILE: key('hub').file } }),
    open: (sealed, name) => JSON.parse(run('age', ['--decrypt', '-i', key(name).file], { input: sealed })),
  };
}

/** The text itself, and its base64 forms for each of the three byte offsets at which it can start. */
export function formsOf(plaintext) {
  const shifted = [0, 1, 2].map((shift) => base64('x'.repeat(shift) + plaintext).slice(shift === 0 ? 0 : 4, -4));
  return [plaintext, Buffer.from(plaintext).toString('hex'), ...shifted];
}

/** Every object of a repository, whether or not a ref still reaches it. */
export const everyObject = (path) =>
  execFileSync('git', ['cat-file', '--batch-all-objects', '--batch'], { cwd: path, maxBuffer: 2 ** 28 }).toString(
    'latin1',
  );
