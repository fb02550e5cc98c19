import { unescape } from 'node:querystring';
import { CREDENTIAL_KEYS, type CredentialKey, type Notifier } from '../../api/source/notifier.js';
import type { Source } from '../../api/source/source.js';
import { digest } from '../../base/json.js';
import { decodeText } from '../../base/text.js';
import { isBase64 } from '../../kinds/secret.js';
import type { HubAgeKeys } from '../../secrets/keys.js';
import { sopsFileOf } from '../../source/sops/notifier-files.js';

const KEY_PREFIX = 'whsec_';
const MIN_KEY_BYTES = 24;

/** Never log or store any of this. */
export interface Credentials {
  /** Changes whenever the values do. */
  readonly id: string;
  /** One, except for the replicas of an Alertmanager. */
  readonly endpoints: readonly Endpoint[];
  /** Several while a key is being replaced. */
  readonly signingKeys: readonly Buffer[];
}

export interface Endpoint {
  readonly url: URL;
  readonly authorization?: string;
}

/** The message quotes no value. */
export class CredentialError extends Error {
  override readonly name = 'CredentialError';
}

/** Reads one file of --notifier-dir, or gives undefined if there is none. Throws a CredentialError. */
export type HubFiles = (name: string) => Promise<string | undefined>;

type Values = Partial<Record<CredentialKey, string>>;

/** Reads Notifiers' credentials. Files are read at each use, so that they can be replaced without a restart. */
export class CredentialReader {
  readonly #decrypted = new WeakMap<Notifier, { keys: HubAgeKeys; values: Values }>();

  constructor(private readonly files: HubFiles | undefined) {}

  /** Throws a CredentialError. */
  async read(notifier: Notifier, source: Source, keys: HubAgeKeys | undefined): Promise<Credentials> {
    const { hubFiles, secretName } = notifier;
    const nameOf = (key: CredentialKey): string =>
      hubFiles === undefined
        ? `The key "${key}" of Secret ${secretName}`
        : `The file ${hubFiles}.${key} in --notifier-dir`;
    const values =
      hubFiles === undefined ? await this.#decrypt(notifier, source, keys) : await this.#readFiles(hubFiles);
    return parse(notifier, values, nameOf);
  }

  async #readFiles(name: string): Promise<Values> {
    const { files } = this;
    if (!files)
      throw new CredentialError(
        'The Notifier sets hubFiles, and the hub has no --notifier-dir. Start the hub with that flag',
      );
    const values: Values = {};
    for (const key of CREDENTIAL_KEYS) values[key] = await files(`${name}.${key}`);
    return values;
  }

  async #decrypt(notifier: Notifier, source: Source, keys: HubAgeKeys | undefined): Promise<Values> {
    const known = this.#decrypted.get(notifier);
    if (known && known.keys === keys) return known.values;
    const file = sopsFileOf(notifier, source);
    const opened = file && (await keys?.open(file));
    if (!keys || !opened || opened.errors.length > 0)
      throw new CredentialError(
        `Secret ${notifier.secretName} cannot be used. ${opened?.errors[0]?.message ?? ''}`.replace(/[. ]+$/, ''),
      );
    const values: Values = {};
    for (const key of CREDENTIAL_KEYS) {
      const encoded = opened.values.get(notifier.encrypted?.[key] ?? '');
      if (encoded !== undefined) values[key] = decodeText(Buffer.from(encoded, 'base64'), { fatal: false }).text;
    }
    this.#decrypted.set(notifier, { keys, values });
    return values;
  }
}

const wordsOf = (text = ''): string[] => text.split(/\s+/).filter(Boolean);

function parse({ type }: Notifier, values: Values, nameOf: (key: CredentialKey) => string): Credentials {
  const refuse = (key: CredentialKey, phrase: string): never => {
    throw new CredentialError(`${nameOf(key)} ${phrase}`);
  };
  const [urls, token, keys] = [wordsOf(values.url), values.token?.trim() ?? '', wordsOf(values['signing-key'])];
  if (urls.length === 0) refuse('url', "is missing or empty. Put the receiver's URL in it");
  if (
    urls.length > (type === 'Alertmanager' ? 10 : 1) ||
    !urls.every((url) => /^https?:\/\//i.test(url) && URL.canParse(url))
  )
    refuse('url', 'must hold one URL that starts with https:// or http://, and nothing else');
  if (!/^[!-~]*$/.test(token)) refuse('token', 'must hold one word of ASCII characters, without "Bearer"');
  if (type === 'Webhook' && (keys.length === 0 || !keys.every(isSigningKey)))
    refuse(
      'signing-key',
      `must hold a key of at least ${MIN_KEY_BYTES} bytes in base64. Make one with: echo ${KEY_PREFIX}$(openssl rand -base64 32)`,
    );
  return {
    id: digest(values),
    endpoints: urls.map((url) => endpointOf(new URL(url), token)),
    signingKeys: keys.map(decodeKey),
  };
}

const withoutPrefix = (key: string): string => (key.startsWith(KEY_PREFIX) ? key.slice(KEY_PREFIX.length) : key);
const decodeKey = (key: string): Buffer => Buffer.from(withoutPrefix(key), 'base64');
const isSigningKey = (key: string): boolean => isBase64(withoutPrefix(key)) && decodeKey(key).length >= MIN_KEY_BYTES;

function endpointOf(url: URL, token: string): Endpoint {
  const login = url.username || url.password ? `${unescape(url.username)}:${unescape(url.password)}` : undefined;
  Object.assign(url, { username: '', password: '', hash: '' });
  return { url, authorization: token ? `Bearer ${token}` : login && `Basic ${Buffer.from(login).toString('base64')}` };
}
