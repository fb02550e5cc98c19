// Stands in for Ed25519, which would take a tenth of a signed history's time. As there, a signature fits only its key
// and its data. Unlike there, the public key is enough to make one.
import { type KeyObject, createHash } from 'node:crypto';

export { createHash };

const points = new WeakMap<KeyObject, string>();

export function sign(_: null, data: Buffer, key: KeyObject): Buffer {
  if (!points.has(key)) points.set(key, key.export({ format: 'jwk' }).x);
  return createHash('sha512').update(points.get(key)).update(data).digest();
}

export const verify = (_: null, data: Buffer, key: KeyObject, signature: Buffer) =>
  sign(null, data, key).equals(signature);
