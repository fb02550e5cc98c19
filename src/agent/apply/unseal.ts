import { type Manifest, groupKindOf } from '../../api/kubernetes/identity.js';
import { SEALED, SEALED_FIELD, SOPS_START, tokenIn } from '../../api/protocol/secrets.js';
import { objectAt } from '../../base/json.js';
import type { KubeApi } from '../../kube/api.js';
import { isSealed } from '../sealed/marks.js';
import { openManifest } from '../sealed/open.js';

/**
 * Wraps a client so that each sealed Secret is decrypted just before its request is sent. A Secret that cannot be
 * decrypted fails like any other write. A Chart's sealed Works are open by then: see `openingSealed`.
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

/** The manifest with its values, whichever way it is sealed. */
export async function unseal(manifest: Manifest, keyFile: string | undefined): Promise<Manifest> {
  const isSecret = groupKindOf(manifest) === 'Secret';
  const values = isSecret ? Object.values(objectAt(manifest, 'data') ?? {}) : [];
  if (values.some(isCiphertext)) {
    throw new Error(
      'A value of the Secret is still encrypted with SOPS. Check that the hub can decrypt the file in the source.',
    );
  }
  if (values.includes(SEALED) || isSealed(manifest)) return (await openManifest(manifest, keyFile)).manifest;
  const { [SEALED_FIELD]: unused, ...rest } = manifest;
  return isSecret ? rest : manifest;
}

function isCiphertext(value: unknown): boolean {
  if (typeof value !== 'string') return false;
  return tokenIn(value) !== undefined || Buffer.from(value, 'base64').toString().startsWith(SOPS_START);
}
