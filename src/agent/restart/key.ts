// The key of the hashes that gitmada.io/restart-on-change leaves on workloads. It is in a Secret of its own, because an
// agent need not have an age key, and those get replaced.
import { randomBytes } from 'node:crypto';
import { ensure } from '../../base/collections.js';
import { stringAt } from '../../base/json.js';
import type { KubeApi } from '../../kube/api.js';
import { SECRETS } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import type { HandlerContext } from '../handlers/handler.js';
import type { Lookups } from '../live/lookups.js';

export const RESTART_KEY_SECRET = 'gitmada-restart-key';

export interface RestartKey {
  readonly value: string;
  /** Call before a hash is written. A new key is stored only then, since preparing a write must change nothing. */
  store(): Promise<void>;
}

const keys = new WeakMap<Lookups, Promise<RestartKey>>();

/** Read once in each stage of a pass, so that a wiped cluster gets a key again. */
export function restartKey({ lookups, kube, options }: HandlerContext): Promise<RestartKey> {
  return ensure(keys, lookups, () => readKey(kube, options.namespace));
}

async function readKey(kube: KubeApi, namespace: string): Promise<RestartKey> {
  const address = { type: SECRETS, namespace, name: RESTART_KEY_SECRET };
  const explain = (cause: unknown): never => {
    if (!hasStatus(cause, 403)) throw cause;
    throw new Error(
      `The agent may not use Secret ${namespace}/${RESTART_KEY_SECRET}. Upgrade the agent's chart, or grant get, create and patch.`,
      { cause },
    );
  };
  const secret = await kube.get(address).catch(explain);
  const existing = stringAt(secret, 'data', 'key');
  if (existing) return { value: existing, store: () => Promise.resolve() };

  const data = { key: randomBytes(32).toString('base64') };
  // An agent that manages its own chart applies this Secret, and would remove a key that its usual manager had written.
  const options = { fieldManager: RESTART_KEY_SECRET };
  const write = (): Promise<unknown> =>
    secret
      ? kube.patch(address, { metadata: { resourceVersion: secret.metadata.resourceVersion }, data }, options)
      : kube.create(
          address,
          { apiVersion: 'v1', kind: 'Secret', metadata: { name: RESTART_KEY_SECRET, namespace }, data },
          options,
        );
  let stored: Promise<unknown> | undefined;
  return { value: data.key, store: async () => void (await (stored ??= write().catch(explain))) };
}
