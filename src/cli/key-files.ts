import { parseKeyList } from '../admin/key-list.js';
import { messageOf } from '../api/diagnostics.js';
import { UsageError } from '../base/usage-error.js';
import { parseSigningKey } from '../crypto/ssh-keys.js';
import type { Logger } from '../runtime/logger.js';
import { watchFile } from '../runtime/watched-file.js';
import type { CommitKeys } from '../state/trust.js';

export interface KeyFlags {
  readonly signingKey?: string;
  readonly hubKeys?: string;
  readonly sourceSigners?: string;
}

function watched<Value>(flag: string, file: string, parse: (text: string) => Value, logger: Logger): () => Value {
  try {
    return watchFile(file, parse, (err) =>
      logger.warn({ flag, file, err }, 'A key file has changed and cannot be used, so its old content stays in force'),
    );
  } catch (error) {
    throw new UsageError(`${flag} ${file}: ${messageOf(error)}`);
  }
}

/**
 * The keys that a hub or an agent signs and verifies commits with. Each key is read again when its file changes, so
 * keys can be rotated without a restart.
 */
export function keysFrom(
  { signingKey, hubKeys, sourceSigners }: KeyFlags,
  role: 'hub' | 'agent',
  logger: Logger,
): CommitKeys {
  const signing = signingKey === undefined ? undefined : watched('--signing-key', signingKey, parseSigningKey, logger);
  const listed = hubKeys === undefined ? undefined : watched('--hub-keys', hubKeys, parseKeyList, logger);
  const source =
    sourceSigners === undefined ? undefined : watched('--source-signers', sourceSigners, parseKeyList, logger);
  if (!signing)
    logger.warn(
      'Running unsigned: there is no --signing-key. Commits from this process cannot be told from forged ones.',
    );
  if (role === 'agent') {
    if (!listed) logger.warn('There are no --hub-keys, so whoever can write to the work branch controls this cluster.');
    return { signing, hub: listed };
  }
  if (listed && !signing)
    throw new UsageError('--hub-keys needs --signing-key, or the hub would refuse its own ledger.');
  return { signing, source, hub: signing && (() => [signing().publicKey, ...(listed?.() ?? [])]) };
}
