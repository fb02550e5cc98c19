import { type Manifest, groupKindOf, keyOfManifest } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { SEALED, SEALED_FIELD, SOPS_START, tokenIn } from '../../api/protocol/secrets.js';
import { objectAt, stringAt } from '../../base/json.js';
import { decrypt, readIdentities, recipientOf } from '../../crypto/age.js';
import type { KubeApi } from '../../kube/api.js';
import { makeRoomFor } from '../../runtime/collect-garbage.js';

/**
 * Wraps a client so that each sealed Secret is decrypted just before its request is sent. No other part of the agent
 * holds the decrypted manifest. The key file is read each time, so keys can be rotated without a restart. A Secret that
 * cannot be decrypted fails like any other write.
 */
export function unsealing(kube: KubeApi, keyFile: string | undefined): KubeApi {
  return {
    isThrottled: kube.isThrottled,
    version: (...args) => kube.version(...args),
    username: (...args) => kube.username(...args),
    discover: (...args) => kube.discover(...args),
    get: (...args) => kube.get(...args),
    list: (...args) => kube.list(...args),
    watch: (...args) => kube.watch(...args),
    create: async (address, manifest, ...rest) => kube.create(address, await unseal(manifest, keyFile), ...rest),
    apply: async (address, manifest, ...rest) => kube.apply(address, await unseal(manifest, keyFile), ...rest),
    patch: (...args) => kube.patch(...args),
    delete: (...args) => kube.delete(...args),
  };
}

export async function unseal(manifest: Manifest, keyFile: string | undefined): Promise<Manifest> {
  if (groupKindOf(manifest) !== 'Secret') return manifest;
  const entries = Object.entries(objectAt(manifest, 'data') ?? {});
  if (entries.some(([, value]) => isCiphertext(value))) {
    throw new Error(
      'A value of the Secret is still encrypted with SOPS. Check that the hub can decrypt the file in the source.',
    );
  }
  const { [SEALED_FIELD]: sealed, ...rest } = manifest;
  if (!entries.some(([, value]) => value === SEALED)) return rest;

  const values = await open(typeof sealed === 'string' ? sealed : '', keyFile);
  const data = entries.map(([key, written]) => {
    const value = written === SEALED ? stringAt(values, 'data', key) : written;
    if (value === undefined || stringAt(values, 'secret') !== keyOfManifest(manifest)) {
      throw new Error(
        'The sealed values in the Work are incomplete, or are not those of this Secret. Check that only the hub pushes to the work branch.',
      );
    }
    return [key, value] as const;
  });
  return { ...rest, data: Object.fromEntries(data) };
}

function isCiphertext(value: unknown): boolean {
  if (typeof value !== 'string') return false;
  return tokenIn(value) !== undefined || Buffer.from(value, 'base64').toString().startsWith(SOPS_START);
}

async function open(sealed: string, keyFile: string | undefined): Promise<unknown> {
  if (keyFile === undefined)
    throw new Error(
      `The Secret is sealed, and the agent has no key. Start the agent with --age-key-file, and list that key's public key in the Cluster's ${ANNOTATIONS.ageRecipients}.`,
    );
  const identities = await readIdentities(keyFile);
  makeRoomFor(sealed.length);
  const plaintext = await decrypt(sealed, identities);
  if (!plaintext) {
    const ours = (await Promise.all(identities.map(recipientOf))).join(', ');
    throw new Error(
      `None of the agent's keys opens the Secret. The Cluster's ${ANNOTATIONS.ageRecipients} must list one of: ${ours}`,
    );
  }
  try {
    return JSON.parse(plaintext.toString());
  } catch {
    // Drop the error, because the message of JSON.parse would quote the plaintext.
    return undefined;
  }
}
