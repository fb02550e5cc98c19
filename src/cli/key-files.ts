import { readFileSync, statSync } from 'node:fs';
import { messageOf } from '../api/diagnostics.js';
import { decodeText } from '../base/text.js';
import { UsageError } from '../base/usage-error.js';
import { type PublicKey, parsePublicKeys, parseSigningKey } from '../crypto/ssh-keys.js';
import type { Logger } from '../runtime/logger.js';
import type { CommitKeys } from '../state/trust.js';

export interface KeyFlags {
  readonly signingKey?: string;
  readonly hubKeys?: string;
  readonly sourceSigners?: string;
}

const RECHECK_MS = 1000;

/** Reads a file now, and again when it changes. A file that is bad later, as while it is being replaced, leaves the last good value. */
function watched<Value>(flag: string, file: string, parse: (text: string) => Value, logger: Logger): () => Value {
  const stampOf = (): string => {
    const stats = statSync(file, { throwIfNoEntry: false });
    // Unlike mtime, ctime also moves when a file that could not be read is given the right mode.
    return `${stats?.ino} ${stats?.ctimeMs} ${stats?.size}`;
  };
  let [stamp, checkedAt] = [stampOf(), performance.now()];
  let value: Value;
  try {
    value = parse(decodeText(readFileSync(file)).text);
  } catch (error) {
    throw new UsageError(`${flag} ${file}: ${messageOf(error)}`);
  }
  return () => {
    if (performance.now() - checkedAt < RECHECK_MS) return value;
    checkedAt = performance.now();
    try {
      if (stamp !== (stamp = stampOf())) value = parse(decodeText(readFileSync(file)).text);
    } catch (error) {
      logger.warn(
        `${flag} ${file} has changed and cannot be used, so its old content stays in force: ${messageOf(error)}`,
      );
    }
    return value;
  };
}

function someKeys(text: string): PublicKey[] {
  const keys = parsePublicKeys(text);
  if (keys.length === 0) throw new Error('It lists no key.');
  return keys;
}

export function keysFrom(
  { signingKey, hubKeys, sourceSigners }: KeyFlags,
  role: 'hub' | 'agent',
  logger: Logger,
): CommitKeys {
  const signing = signingKey === undefined ? undefined : watched('--signing-key', signingKey, parseSigningKey, logger);
  const listed = hubKeys === undefined ? undefined : watched('--hub-keys', hubKeys, someKeys, logger);
  const source = sourceSigners === undefined ? undefined : watched('--source-signers', sourceSigners, someKeys, logger);
  if (!signing) logger.warn('Running unsigned: there is no --signing-key.');
  if (role === 'agent') {
    if (!listed) logger.warn('There are no --hub-keys, so whoever can write to the work branch controls this cluster.');
    return { signing, hub: listed };
  }
  if (listed && !signing)
    throw new UsageError('--hub-keys needs --signing-key, or the hub would refuse its own ledger.');
  return { signing, source, hub: signing && (() => [signing().publicKey, ...(listed?.() ?? [])]) };
}
