// Decrypts SOPS files whose key is in a KMS or Vault. The sops program has the clients and sign-in rules for those.
import { execFile } from 'node:child_process';
import { devNull } from 'node:os';
import { Document, Scalar, type ParsedNode, isMap, isScalar, parseAllDocuments } from 'yaml';
import type { EncryptedFile, EncryptedValue } from '../api/protocol/secrets.js';
import type { SopsKeyGroup } from '../api/source/sops-keys.js';
import { stringAt } from '../base/json.js';
import type { SopsResult } from '../crypto/sops.js';
import { sopsBytesOf } from '../source/sops/mask.js';

/** `why` is a sentence that ends with the next step. It is the same for as long as the cause is. */
export type SopsProgramResult = SopsResult<EncryptedValue> | { readonly failure: 'Unavailable'; readonly why: string };

export interface SopsProgramOptions {
  /** The hub's environment, which has the credentials for the KMS or Vault. */
  readonly env: NodeJS.ProcessEnv;
  readonly identities: readonly string[];
  readonly timeLimitMs: number;
}

const MAX_OUTPUT_BYTES = 64 * 2 ** 20;
/** The exit codes of sops for a value that does not decrypt and for a wrong MAC. */
const TAMPERED = [24, 25, 51];
/** SOPS takes a value as plain if its key has this suffix. No path of an encrypted value can hold a NUL. */
const PLAIN = '\0plain';
const AZURE_VAULT = /^https:\/\/[\w-]+\.(vault|managedhsm)\.(azure\.net|azure\.cn|usgovcloudapi\.net)\/?$/;

export async function decryptWithSops(file: EncryptedFile, options: SopsProgramOptions): Promise<SopsProgramResult> {
  const { env, identities, timeLimitMs } = options;
  const { groups: written = [], threshold = 1 } = file.keyGroups ?? {};
  const groups = written.map((group) => usableKeys(group, env));
  if (groups.filter((group) => Object.values(group).some(({ length }) => length > 0)).length < threshold) {
    const why =
      "The file's key is in a Vault other than the hub's, or at an address that is no Azure Key Vault. Set VAULT_ADDR for the hub to the file's vault_address.";
    return { failure: 'Unavailable', why };
  }
  const variables = Object.entries(env).filter(([name]) => !name.startsWith('SOPS_AGE_'));
  const settings = {
    env: { ...Object.fromEntries(variables), ...(identities.length > 0 && { SOPS_AGE_KEY: identities.join('\n') }) },
    timeout: timeLimitMs,
    killSignal: 'SIGKILL',
    maxBuffer: MAX_OUTPUT_BYTES,
  } as const;
  const args = [`--config=${devNull}`, 'decrypt', '--filename-override=values.yaml'];
  return new Promise((resolve) => {
    const { stdin } = execFile('sops', args, settings, (error, stdout, stderr) => {
      if (!error) resolve(plaintextsIn(stdout, file));
      else if (TAMPERED.some((code) => code === error.code)) resolve({ failure: 'WrongMac' });
      else resolve({ failure: 'Unavailable', why: describeFailure(error, stderr, timeLimitMs) });
    });
    // The callback above reports a program that ended before it read its input.
    stdin?.on('error', () => undefined).end(inputFor(file, groups, threshold));
  });
}

/**
 * Leaves out the keys at addresses that the hub was not given. sops would send the hub's token to any address that a
 * file names, so whoever can commit could take it.
 */
function usableKeys(group: SopsKeyGroup, { VAULT_ADDR: own }: NodeJS.ProcessEnv): SopsKeyGroup {
  const bare = (address: string | undefined): string | undefined => address?.replace(/\/+$/, '');
  return {
    ...group,
    hc_vault: group.hc_vault?.filter((key) => own && bare(stringAt(key, 'vault_address')) === bare(own)) ?? [],
    azure_kv: group.azure_kv?.filter((key) => AZURE_VAULT.test(stringAt(key, 'vault_url') ?? '')) ?? [],
  };
}

/**
 * A SOPS file with the same values and MAC as the committed one, and one value in each document. The committed text is
 * never passed on, so sops cannot read other keys or values in it than gitmada did. SOPS authenticates a value's path
 * joined by colons, so one key can stand for the whole path.
 */
function inputFor(file: EncryptedFile, groups: readonly SopsKeyGroup[], threshold: number): string {
  const sops = {
    ...(groups.length > 1 ? { key_groups: groups, shamir_threshold: threshold } : groups[0]),
    lastmodified: file.lastModified,
    mac: file.mac,
    mac_only_encrypted: file.macOnlyEncrypted,
    unencrypted_suffix: PLAIN,
    version: '3.9.0',
  };
  const documents = file.values.map((value) =>
    value instanceof Uint8Array
      ? { [PLAIN]: Object.assign(new Scalar(Buffer.from(value).toString('base64')), { tag: '!!binary' }) }
      : { [value.path.join(':')]: value.ciphertext },
  );
  const quoted = { defaultStringType: 'QUOTE_DOUBLE', lineWidth: 0, doubleQuotedAsJSON: true } as const;
  return [{ sops }, ...documents].map((each) => new Document(each).toString(quoted)).join('---\n');
}

function plaintextsIn(output: string, { values }: EncryptedFile): SopsProgramResult {
  const valueOf = (contents: ParsedNode | null): ParsedNode[] =>
    isMap(contents) ? contents.items.flatMap(({ value }) => value ?? []) : [];
  const documents = parseAllDocuments(output, { schema: 'failsafe', resolveKnownTags: false });
  const scalars = documents.flatMap(({ contents }) => valueOf(contents));
  const plaintexts = new Map<EncryptedValue, Buffer>();
  for (const [index, value] of values.entries()) {
    const scalar = scalars[index];
    if (scalars.length !== values.length || !isScalar(scalar))
      return { failure: 'Unavailable', why: 'sops gave other values than the file has. Install sops 3.9 or later.' };
    if (!(value instanceof Uint8Array)) plaintexts.set(value, Buffer.from(sopsBytesOf(scalar)));
  }
  return { plaintexts };
}

const MAX_REASON_LENGTH = 600;

function describeFailure(error: { code?: unknown; killed?: boolean }, stderr: string, timeLimitMs: number): string {
  if (error.code === 'ENOENT')
    return 'The key is in a KMS or Vault, or split among key groups, which needs the program sops. Install it on the PATH of the hub.';
  if (error.killed)
    return `sops had no answer after ${timeLimitMs / 1000} s. Check that the hub can reach the KMS or Vault.`;
  // Ports and request ids differ on each try. The hub stores this message, and each change would cost a commit.
  const reason = stderr
    .replace(/^[^]*?Group 0: |Recovery failed because[^]*/g, '')
    .replace(/^\s*(- )?\| ?/gm, ' ')
    .replace(/\s+/g, ' ')
    .replace(/\S+:\d+->|\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b|\d{4}-\d\d-\d\d[T ][\d:.]+Z?/gi, '')
    .trim();
  return `sops says: ${reason.slice(0, MAX_REASON_LENGTH)} Check the hub's credentials for the KMS or Vault, and its rights on the key.`;
}
