import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { messageOf } from '../../api/diagnostics.js';
import { decodeText } from '../../base/text.js';
import { UsageError } from '../../base/usage-error.js';
import { readIdentities, recipientOf } from '../../crypto/age.js';
import { type PublicKey, generateSigningKey } from '../../crypto/ssh-keys.js';
import { cloneRoot } from '../../source/files/work-tree.js';
import { parseKeyList } from '../key-list.js';

/** A file at the top of the source with the hub's public keys. `gitmada join` makes each agent trust them. */
export const HUB_KEYS_FILE = 'hub-keys.pub';

/** A signing key and an age key, which are made, installed and retired together. */
export interface KeyPair {
  readonly publicKey: PublicKey;
  readonly recipient: string;
  readonly signingText: string;
  readonly ageText: string;
}

export async function generateKeys(comment: string): Promise<KeyPair> {
  const { publicKey, privateText } = generateSigningKey(comment);
  const identity = await (await import('age-encryption')).generateIdentity();
  const recipient = await recipientOf(identity);
  return { publicKey, recipient, signingText: privateText, ageText: `# public key: ${recipient}\n${identity}\n` };
}

/** The name of a key pair's folder. It is a hash of the public key, so a new pair never overwrites an old one. */
export const pairId = (key: PublicKey): string => createHash('sha256').update(key).digest('hex').slice(0, 12);

export interface HubPublicKeys {
  readonly keys: readonly PublicKey[];
  /**
   * The name of this fleet's folder of private keys. It keeps apart several fleets that are managed from one machine.
   */
  readonly label: string;
}

export const hubKeysText = ({ keys, label }: HubPublicKeys): string =>
  `# The hub's public keys, one a line. "gitmada join" has each agent pin them.\n# keys-folder: ${label}\n${keys.join('\n')}\n`;

export async function readHubKeys(dir: string): Promise<HubPublicKeys | undefined> {
  const file = join(dir, HUB_KEYS_FILE);
  if (!fs.existsSync(file)) return undefined;
  try {
    const { text } = decodeText(await readFile(file));
    const keys = parseKeyList(text);
    return { keys, label: /^# keys-folder: ([\w-]{1,64})\s*$/m.exec(text)?.[1] ?? labelFor(keys[0]) };
  } catch (error) {
    throw new Error(`${file}: ${messageOf(error)}`, { cause: error });
  }
}

export const labelFor = (firstHubKey: PublicKey): string => `fleet-${pairId(firstHubKey)}`;

/**
 * The local folder with a fleet's private keys and install scripts. Each `owner` has a sub-folder: `hub` or
 * `clusters/NAME`.
 */
export class KeyStore {
  private constructor(readonly dir: string) {}

  /**
   * Chooses the folder, and does not create it yet. Refuses a folder inside the source's git work tree, where a private
   * key could be committed.
   */
  static at(keysDir: string | undefined, label: string, sourceDir: string): KeyStore {
    const { XDG_CONFIG_HOME: configured = '' } = process.env;
    const config = isAbsolute(configured) ? configured : join(homedir(), '.config');
    const dir = resolve(keysDir ?? join(config, 'gitmada', label));
    const source = realPathOf(resolve(sourceDir));
    const tree = cloneRoot(source) ?? source;
    for (const folder of [dir, join(dir, 'hub'), join(dir, 'clusters')]) {
      const [first = ''] = relative(tree, realPathOf(folder)).split(sep);
      if (first !== '..' && !first.endsWith(':')) {
        throw new UsageError(
          `Private keys cannot go to ${folder}, which is within ${tree} and could be committed. Name another folder with --keys-dir.`,
        );
      }
    }
    return new KeyStore(dir);
  }

  has(owner: string, key: PublicKey): boolean {
    return ['signing-key', 'age-key'].every((name) => fs.existsSync(join(this.dir, owner, pairId(key), name)));
  }

  /** The public halves of the age keys that were generated together with a signing key. */
  async recipientsOf(owner: string, key: PublicKey): Promise<string[]> {
    return Promise.all((await readIdentities(join(this.dir, owner, pairId(key), 'age-key'))).map(recipientOf));
  }

  async add(owner: string, { publicKey, signingText, ageText }: KeyPair): Promise<void> {
    const folder = join(this.dir, owner, pairId(publicKey));
    try {
      await mkdir(folder, { recursive: true, mode: 0o700 });
      await writeFile(join(folder, 'signing-key'), signingText, { flag: 'wx', mode: 0o600, flush: true });
      await writeFile(join(folder, 'age-key'), ageText, { flag: 'wx', mode: 0o600, flush: true });
    } catch (cause) {
      throw new Error(`Cannot save private keys: ${messageOf(cause)}. Name another folder with --keys-dir.`, { cause });
    }
  }

  scriptOf(owner: string): string {
    return join(this.dir, owner, 'install.sh');
  }

  /**
   * Overwrites any earlier script. That loses nothing, since a script holds no secret and is generated from the source.
   */
  async writeScript(owner: string, text: string): Promise<void> {
    await writeFile(this.scriptOf(owner), text, { mode: 0o700 });
  }
}

/** Resolves symbolic links in a path whose last parts may not exist yet. */
function realPathOf(path: string): string {
  if (fs.existsSync(path) || dirname(path) === path) return fs.realpathSync(path);
  return join(realPathOf(dirname(path)), basename(path));
}
