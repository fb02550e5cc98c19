import { type PublicKey, parsePublicKeys } from '../crypto/ssh-keys.js';

/** Parses a file of SSH public keys, such as `--hub-keys`. An empty list is an error, since it would trust nobody. */
export function parseKeyList(text: string): [PublicKey, ...PublicKey[]] {
  const [first, ...others] = parsePublicKeys(text);
  if (first === undefined) throw new Error('The file lists no key. Add an SSH public key, one to a line.');
  return [first, ...others];
}
