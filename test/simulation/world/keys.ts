import { createCipheriv, createHash, createPrivateKey, createPublicKey } from 'node:crypto';
import { ensure } from '../../../src/base/collections.js';
import { KEY_TYPE, type SigningKey, publicKeyOf } from '../../../src/crypto/ssh-keys.js';
import { strings } from '../../../src/crypto/ssh-wire.js';
import { Encrypter, armor, identityOf, identityToRecipient } from '../loading/age.js';
import type { AppState } from './source.js';

const PKCS8_ED25519 = Buffer.from('302e020100300506032b657004220420', 'hex');
const MODIFIED = '2030-01-01T00:00:00Z';
/** The prefix of every secret value. Its length is a multiple of 3, so the values also share a prefix in base64. */
export const SECRET_MARK = 'swordfish-of-the-fleet--';
/** The prefix of the values of Secrets that are not encrypted in the source. */
export const PLAIN_MARK = 'marlin-of-the-open-water---';

export const passwordOf = ({ plain, revision }: AppState) => (plain ? PLAIN_MARK : SECRET_MARK) + revision;

const sha256 = (text: string) => createHash('sha256').update(text).digest();
const signingKeys = new Map<string, SigningKey>();

/** A key derived from the owner's name, so that keys and signatures are identical in every replay. */
export function signingKeyOf(owner: string): SigningKey {
  return ensure(signingKeys, owner, () => {
    const key = Buffer.concat([PKCS8_ED25519, sha256(owner)]);
    const privateKey = createPrivateKey({ key, format: 'der', type: 'pkcs8' });
    const point = createPublicKey(privateKey).export({ format: 'der', type: 'spki' }).subarray(-32);
    return { privateKey, publicKey: publicKeyOf(strings(KEY_TYPE, point)) };
  });
}

export const recipientOf = (owner: string) => identityToRecipient(identityOf(owner));

/** A Secret as `sops --mac-only-encrypted` would encrypt it for the hub. */
export function sopsSecret(secret: object, password: string): object {
  const dataKey = sha256(password);
  const encrypted = (text: string, boundTo: string) => {
    const iv = sha256(boundTo + text);
    const cipher = createCipheriv('aes-256-gcm', dataKey, iv).setAAD(Buffer.from(boundTo));
    const data = Buffer.concat([cipher.update(text), cipher.final()]).toString('base64');
    return `ENC[AES256_GCM,data:${data},iv:${iv.toString('base64')},tag:${cipher.getAuthTag().toString('base64')},type:str]`;
  };
  const age = new Encrypter();
  age.addRecipient(recipientOf('hub'));
  const mac = createHash('sha512').update(sha256('sops')).update(password).digest('hex').toUpperCase();
  return {
    ...secret,
    stringData: { password: encrypted(password, 'stringData:password:') },
    sops: {
      age: [{ recipient: recipientOf('hub'), enc: armor.encode(age.encrypt(dataKey)) }],
      lastmodified: MODIFIED,
      mac: encrypted(mac, MODIFIED),
      mac_only_encrypted: true,
    },
  };
}
