import { createHmac, hkdfSync } from 'node:crypto';
import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import type { EncryptedFile, Token } from '../api/protocol/secrets.js';
import type { Source } from '../api/source/source.js';
import { canonicalJson, digest } from '../base/json.js';
import { AgeError, readIdentities } from '../crypto/age.js';
import { openSops } from '../crypto/sops.js';
import { isBase64 } from '../kinds/secret.js';

const TAMPERED_NEXT_STEP = 'Restore the file, and change it only with "sops edit".';

/** The age keys from one read of --age-key-file. They decrypt the source's SOPS files. No plaintext is cached here. */
export class HubAgeKeys {
  /** Changes whenever the keys do. It is a digest of private keys, so it must never be stored or logged. */
  readonly id: string;
  readonly #identities: readonly string[];
  readonly #errorsByFile = new WeakMap<EncryptedFile, readonly Diagnostic[]>();
  #hashKeys?: readonly Buffer[];

  private constructor(
    identities: readonly string[],
    private readonly readError?: string,
  ) {
    this.#identities = identities;
    this.id = digest([identities, readError]);
  }

  /**
   * Returns `earlier` if the keys are unchanged. An unreadable key file is reported only when a SOPS file needs a key.
   */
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

  /** Returns the errors of every SOPS file in the source that cannot be fully decrypted. */
  async check({ encrypted = [] }: Source): Promise<Diagnostic[]> {
    const found: Diagnostic[] = [];
    for (const file of encrypted) found.push(...(this.#errorsByFile.get(file) ?? (await this.open(file)).errors));
    return found;
  }

  /**
   * Decrypts a SOPS file. Returns each value in base64, keyed by its token: the placeholder that stands for that value
   * in the Work. If there is any error, no values are returned.
   */
  async open(file: EncryptedFile): Promise<{ values: ReadonlyMap<Token, string>; errors: readonly Diagnostic[] }> {
    const opened = await openSops(file, this.#identities);
    const values = new Map<Token, string>();
    const errors: Diagnostic[] = [];
    if ('plaintexts' in opened) {
      for (const [{ token, path, line }, bytes] of opened.plaintexts) {
        const encoded = path.at(-2) === 'data' ? bytes.toString().replace(/[\r\n]/g, '') : bytes.toString('base64');
        values.set(token, encoded);
        const message =
          'A value in a Secret\'s data must be base64. Encode it, or move it to stringData, with "sops edit".';
        if (!isBase64(encoded)) errors.push(errorAt({ ...file, line }, 'InvalidValue', message));
      }
    } else if (opened.failure === 'Damaged') {
      const message = `The SOPS value on this line does not decrypt: it was changed, or moved from another key or file. ${TAMPERED_NEXT_STEP}`;
      errors.push(errorAt({ ...file, line: opened.value.line }, 'SopsTampered', message));
    } else if (opened.failure === 'WrongMac') {
      const message = `The MAC of the SOPS file is wrong: the file was edited, merged or joined to another after it was encrypted. ${TAMPERED_NEXT_STEP}`;
      errors.push(errorAt(file, 'SopsTampered', message));
    } else {
      const why =
        this.readError ??
        'None of the hub\'s age keys opens it. Add the hub\'s public key as a recipient, and run "sops updatekeys".';
      errors.push(errorAt(file, 'MissingAgeKey', `The SOPS file cannot be decrypted. ${why}`));
    }
    this.#errorsByFile.set(file, errors);
    return { values: errors.length > 0 ? new Map() : values, errors };
  }

  /**
   * Hashes that let the ledger record whether a Secret's plaintext has changed, without revealing it. There is one HMAC
   * for each of the hub's age keys, so that a stored hash still matches after a key is added.
   */
  keyedHashes(value: unknown): string[] {
    const text = canonicalJson(value);
    this.#hashKeys ??= this.#identities.map((each) => Buffer.from(hkdfSync('sha256', each, '', 'gitmada.io/seal', 32)));
    return this.#hashKeys.map((key) => createHmac('sha256', key).update(text).digest('hex'));
  }
}
