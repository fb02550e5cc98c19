// A Job's identity and a Chart's revision include hashes of encrypted values. If the key for those changed with the hub's
// age key, Jobs and hooks would run again. So it is derived from the age key once, and then stored.
import { createHmac } from 'node:crypto';
import type { StoredHashKey } from '../api/ledger/chart-values.js';
import type { Ledger } from '../api/ledger/ledger.js';
import { SEALED_FIELD } from '../api/protocol/secrets.js';
import type { WorkFile } from '../api/protocol/work.js';
import { chartOf } from '../api/source/chart.js';
import type { Source } from '../api/source/source.js';
import { canonicalJson, stringAt } from '../base/json.js';
import { encrypt } from '../crypto/age.js';
import type { HubAgeKeys } from './keys.js';

/** The key with which the hub hashes the values of Charts' encrypted files. */
export class HashKey {
  #key?: string;
  /** The age keys and the ciphertext that `#key` came from. */
  #origin?: string;

  /** Undefined if the hub has no age key, or none that opens the stored key. */
  hash(value: unknown): string | undefined {
    return this.#key && createHmac('sha256', this.#key).update(canonicalJson(value)).digest('hex');
  }

  async read(keys: HubAgeKeys, stored: StoredHashKey | undefined): Promise<void> {
    const origin = `${keys.id} ${stored?.ciphertext}`;
    if (origin === this.#origin) return;
    this.#key = stored ? await open(stored.ciphertext, keys) : derive(keys);
    this.#origin = origin;
  }

  /** For `--recover`: sealed Works have a copy. If no copy opens, a new key is made. */
  async recover(keys: HubAgeKeys, stored: StoredHashKey | undefined, works: readonly WorkFile[]): Promise<void> {
    let key = await open(stored?.ciphertext, keys);
    for (const { manifest } of works.map(({ work }) => work)) {
      const sealed = chartOf(manifest) && stringAt(manifest, SEALED_FIELD);
      if (sealed) key ??= await open(stringAt(await keys.decryptJson(sealed), 'hashKey'), keys);
    }
    this.#key = key ?? derive(keys);
    this.#origin = undefined;
  }

  /** The ledger with the key, encrypted to the hub's first age key, for as long as some Chart may need it. */
  async storedIn(ledger: Ledger, { encrypted = [] }: Source, keys: HubAgeKeys): Promise<Ledger> {
    const { hashKey: stored, chartValues } = ledger;
    const isNeeded = encrypted.some(({ isValuesFile }) => isValuesFile) || (stored && chartValues);
    if (!isNeeded) return stored ? { ...ledger, hashKey: undefined } : ledger;
    const [recipient] = await keys.recipients();
    if (this.#key === undefined || recipient === undefined || recipient === stored?.recipient) return ledger;
    const ciphertext = await encrypt(JSON.stringify({ key: this.#key }), [recipient]);
    return { ...ledger, hashKey: { recipient, ciphertext } };
  }
}

const derive = (keys: HubAgeKeys): string | undefined => keys.keyedHashes('hash key')[0];

async function open(ciphertext: string | undefined, keys: HubAgeKeys): Promise<string | undefined> {
  return ciphertext === undefined ? undefined : stringAt(await keys.decryptJson(ciphertext), 'key');
}
