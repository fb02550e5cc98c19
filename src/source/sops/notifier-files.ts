import type { EncryptedFile } from '../../api/protocol/secrets.js';
import { NOTIFIER_SECRET_TYPE, type Notifier } from '../../api/source/notifier.js';
import type { Source } from '../../api/source/source.js';

/**
 * The SOPS file that was written for a Notifier: it declares the Notifiers' type of Secret, and holds each of the
 * Notifier's values under that value's own key. Kustomize can move a placeholder into any Secret, so without this check
 * a Notifier could send an application's password, or send another Notifier's token to a new URL.
 */
export function sopsFileOf({ encrypted = {} }: Notifier, source: Source): EncryptedFile | undefined {
  return source.encrypted?.find(
    ({ values }) =>
      values.some((value) => value instanceof Uint8Array && Buffer.from(value).toString() === NOTIFIER_SECRET_TYPE) &&
      Object.entries(encrypted).every(([key, token]) =>
        values.some((value) => 'token' in value && value.token === token && value.path.at(-1) === key),
      ),
  );
}
