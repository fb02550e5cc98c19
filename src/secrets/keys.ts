import { createHmac, hkdfSync } from 'node:crypto';
import pMap from 'p-map';
import { type Diagnostic, errorAt } from '../api/diagnostics.js';
import type { EncryptedFile, Token } from '../api/protocol/secrets.js';
import type { Source } from '../api/source/source.js';
import { canonicalJson, digest, tryParseJson } from '../base/json.js';
import { AgeError, decrypt, readIdentities, recipientOf } from '../crypto/age.js';
import { openSops } from '../crypto/sops.js';
import { isBase64 } from '../kinds/secret.js';
import { RemoteKeys } from './remote-keys.js';
import type { SopsProgramResult } from './sops-program.js';

/**
 * The value that Kustomize would read from the output of "sops decrypt". SOPS writes a line break there as `\n`, and
 * Kustomize drops the carriage return that SOPS kept from a Windows line ending.
 */
const asInEnvFile = (value: Buffer): Buffer => Buffer.from(value.toString().replaceAll('\n', '\\n').replace(/\r$/, ''));

const TAMPERED_NEXT_STEP = 'Restore the file, and change it only with "sops edit".';

/** The age keys from one read of --age-key-file. They decrypt the source's SOPS files, and `RemoteKeys` the rest. */
export class HubAgeKeys {
  /** Changes whenever the keys do. It is a digest of private keys, so it must never be stored or logged. */
  readonly id: string;
  readonly #identities: readonly string[];
  readonly #errorsByFile = new WeakMap<EncryptedFile, readonly Diagnostic[]>();
  readonly #remoteKeys: RemoteKeys;
  #recipients?: Promise<string[]>;
  #hashKeys?: readonly Buffer[];

  private constructor(
    identities: readonly string[],
    private readonly readError?: string,
  ) {
    this.#identities = identities;
    this.#remoteKeys = new RemoteKeys(identities);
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
    const errorsOf = async (file: EncryptedFile): Promise<readonly Diagnostic[]> =>
      this.#errorsByFile.get(file) ?? (await this.open(file)).errors;
    return (await pMap(encrypted, errorsOf, { concurrency: 4 })).flat();
  }

  /**
   * Decrypts a SOPS file. Returns each value in base64, keyed by its token: the placeholder that stands for that value
   * in the Work. If there is any error, no values are returned.
   */
  async open(file: EncryptedFile): Promise<{ values: ReadonlyMap<Token, string>; errors: readonly Diagnostic[] }> {
    const opened = await this.#decrypt(file);
    const values = new Map<Token, string>();
    const errors: Diagnostic[] = [];
    if ('plaintexts' in opened) {
      for (const [{ token, path, line }, bytes] of opened.plaintexts) {
        const text = file.isEnvFile ? asInEnvFile(bytes) : bytes;
        const isEncoded = path.at(-2) === 'data' && !file.isValuesFile;
        const encoded = isEncoded ? text.toString().replace(/[\r\n]/g, '') : text.toString('base64');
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
    } else if (opened.failure === 'Unavailable') {
      const error = errorAt(file, 'SopsKeyUnavailable', `The SOPS file cannot be decrypted. ${opened.why}`);
      return { values, errors: [{ ...error, transient: true }] };
    } else {
      const why =
        this.readError ??
        'None of the hub\'s age keys opens it. Add the hub\'s public key as a recipient, and run "sops updatekeys".';
      errors.push(errorAt(file, 'MissingAgeKey', `The SOPS file cannot be decrypted. ${why}`));
    }
    this.#errorsByFile.set(file, errors);
    return { values: errors.length > 0 ? new Map() : values, errors };
  }

  /** Tries the age keys first, since they need no server. */
  async #decrypt(file: EncryptedFile): Promise<SopsProgramResult> {
    const opened = await openSops(file, this.#identities);
    return 'failure' in opened && opened.failure === 'NoKey' && file.keyGroups ? this.#remoteKeys.open(file) : opened;
  }

  /** The public keys, in the order of the file. The hub encrypts to the first. */
  recipients(): Promise<string[]> {
    return (this.#recipients ??= Promise.all(this.#identities.map(recipientOf)));
  }

  /** Opens an age file that holds JSON. Undefined if no key opens it, or it holds something else. */
  async decryptJson(ciphertext: string): Promise<unknown> {
    const plaintext = await decrypt(ciphertext, this.#identities);
    return plaintext && tryParseJson(plaintext.toString());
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
