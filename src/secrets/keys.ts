import { createHmac, hkdfSync } from 'node:crypto';
import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import type { EncryptedFile, Token } from '../api/protocol/secrets.js';
import type { Source } from '../api/source/source.js';
import { canonicalJson, digest } from '../base/json.js';
import { AgeError, readIdentities } from '../crypto/age.js';
import { openSops } from '../crypto/sops.js';
import { isBase64 } from '../kinds/secret.js';

const TAMPERED = 'Restore the file, and change it only with "sops edit".';

/** The hub's age keys as one reading of their file found them. No plaintext is kept. */
export class HubAgeKeys {
  /** Differs whenever the keys do. It stays in memory. */
  readonly id: string;
  readonly #identities: readonly string[];
  readonly #verdicts = new WeakMap<EncryptedFile, readonly Diagnostic[]>();
  #hashKeys?: readonly Buffer[];

  private constructor(
    identities: readonly string[],
    private readonly problem?: string,
  ) {
    this.#identities = identities;
    this.id = digest([identities, problem]);
  }

  /** Gives `earlier` if the file has not changed. A file that cannot be used matters only once a key is needed. */
  static async read(file: string | undefined, earlier?: HubAgeKeys): Promise<HubAgeKeys> {
    let keys = new HubAgeKeys([], 'The hub has no age key. Start it with --age-key-file.');
    try {
      if (file !== undefined) keys = new HubAgeKeys(await readIdentities(file));
    } catch (error) {
      if (!(error instanceof AgeError)) throw error;
      keys = new HubAgeKeys([], error.message);
    }
    return earlier?.id === keys.id ? earlier : keys;
  }

  /** An error for each SOPS file of the source that cannot be decrypted whole. */
  async check({ encrypted = [] }: Source): Promise<Diagnostic[]> {
    const found: Diagnostic[] = [];
    for (const file of encrypted) found.push(...(this.#verdicts.get(file) ?? (await this.open(file)).errors));
    return found;
  }

  /** The file's values in base64, or none and why. */
  async open(file: EncryptedFile): Promise<{ values: ReadonlyMap<Token, string>; errors: readonly Diagnostic[] }> {
    const opened = await openSops(file, this.#identities);
    const values = new Map<Token, string>();
    const errors: Diagnostic[] = [];
    if ('plaintexts' in opened) {
      for (const [{ token, path, line }, bytes] of opened.plaintexts) {
        const encoded = path.at(-2) === 'data' ? bytes.toString().replace(/[\r\n]/g, '') : bytes.toString('base64');
        values.set(token, encoded);
        const message = 'A value in data must be base64. Encode it, or move it to stringData, with "sops edit".';
        if (!isBase64(encoded)) errors.push(errorAt({ ...file, line }, 'InvalidValue', message));
      }
    } else if (opened.failure === 'Damaged') {
      const message = `This value does not decrypt: it was changed, or moved from another key or file. ${TAMPERED}`;
      errors.push(errorAt({ ...file, line: opened.value.line }, 'SopsTampered', message));
    } else if (opened.failure === 'WrongMac') {
      const message = `The MAC is wrong: the file was edited, merged or joined to another after it was encrypted. ${TAMPERED}`;
      errors.push(errorAt(file, 'SopsTampered', message));
    } else {
      const why = this.problem ?? 'None of the hub\'s age keys opens it. Add its recipient, and run "sops updatekeys".';
      errors.push(errorAt(file, 'MissingAgeKey', `The file cannot be decrypted. ${why}`));
    }
    this.#verdicts.set(file, errors);
    return { values: errors.length > 0 ? new Map() : values, errors };
  }

  /** One hash for each key, so that a hash made before a key was added is still known. */
  keyedHashes(value: unknown): string[] {
    const text = canonicalJson(value);
    this.#hashKeys ??= this.#identities.map((each) => Buffer.from(hkdfSync('sha256', each, '', 'gitmada.io/seal', 32)));
    return this.#hashKeys.map((key) => createHmac('sha256', key).update(text).digest('hex'));
  }
}
