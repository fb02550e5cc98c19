import type { KubeApi, WriteOptions } from './api.js';

/**
 * Wraps a client so that a leader that has lost its lease cannot write. `beforeWrite` runs before every write, and
 * blocks the write by throwing. It runs again before each retry, since a throttled write can wait for over a minute.
 * `signal` aborts all writes, and any read that is not given its own signal.
 */
export function fence(kube: KubeApi, beforeWrite: () => void, signal?: AbortSignal): KubeApi {
  const write = async <Options extends Pick<WriteOptions, 'beforeRetry'>, Result>(
    options: Options,
    send: (fenced: Options) => Promise<Result>,
  ): Promise<Result> => {
    signal?.throwIfAborted();
    beforeWrite();
    const beforeRetry = (): void => {
      options.beforeRetry?.();
      beforeWrite();
    };
    return send({ ...options, beforeRetry });
  };
  return {
    version: (own = signal) => kube.version(own),
    username: (own = signal) => kube.username(own),
    discover: (own = signal) => kube.discover(own),
    get: (address, own = signal) => kube.get(address, own),
    list: (query, own = signal) => kube.list(query, own),
    watch: (query, version, own = signal) => kube.watch(query, version, own),
    create: (address, manifest, options) => write(options, (fenced) => kube.create(address, manifest, fenced, signal)),
    apply: (address, manifest, options) => write(options, (fenced) => kube.apply(address, manifest, fenced, signal)),
    patch: (address, patch, options) => write(options, (fenced) => kube.patch(address, patch, fenced, signal)),
    delete: (address, deletion) => write(deletion, (fenced) => kube.delete(address, fenced, signal)),
  };
}
