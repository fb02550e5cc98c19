import type { KubeApi } from './api.js';

/**
 * Wraps a client so that a leader that has lost its lease cannot write. `beforeWrite` runs before every write, and
 * blocks the write by throwing. `signal` aborts all writes, and any read that is not given its own signal.
 */
export function fence(kube: KubeApi, beforeWrite: () => void, signal?: AbortSignal): KubeApi {
  const write = async <Result>(send: () => Promise<Result>): Promise<Result> => {
    signal?.throwIfAborted();
    beforeWrite();
    return send();
  };
  return {
    version: (own = signal) => kube.version(own),
    username: (own = signal) => kube.username(own),
    discover: (own = signal) => kube.discover(own),
    get: (address, own = signal) => kube.get(address, own),
    list: (query, own = signal) => kube.list(query, own),
    watch: (query, version, own = signal) => kube.watch(query, version, own),
    create: (address, manifest, options) => write(() => kube.create(address, manifest, options, signal)),
    apply: (address, manifest, options) => write(() => kube.apply(address, manifest, options, signal)),
    patch: (address, patch, options) => write(() => kube.patch(address, patch, options, signal)),
    delete: (address, deletion) => write(() => kube.delete(address, deletion, signal)),
  };
}
