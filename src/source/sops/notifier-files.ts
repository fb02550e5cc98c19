import type { EncryptedFile, EncryptedValue } from '../../api/protocol/secrets.js';
import type { Notifier } from '../../api/source/notifier.js';
import type { Source } from '../../api/source/source.js';

export const notifierValuesIn = ({ values }: EncryptedFile): EncryptedValue[] =>
  values.flatMap((value) => ('token' in value && value.isForNotifier ? value : []));

/**
 * The SOPS file that was written for a Notifier: it holds each of the Notifier's values under that value's own key, in a
 * Secret of the Notifiers' type. Kustomize can move a placeholder into any Secret, so without this check a Notifier could
 * send an application's password, or send another Notifier's token to a new URL.
 */
export function sopsFileOf({ encrypted = {} }: Notifier, source: Source): EncryptedFile | undefined {
  return source.encrypted?.find((file) =>
    Object.entries(encrypted).every(([key, token]) =>
      notifierValuesIn(file).some((value) => value.token === token && value.path.at(-1) === key),
    ),
  );
}
