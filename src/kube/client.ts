import { type Json, isObject, objectsAt, stringAt, valueAt } from '../base/json.js';
import type { Clock } from '../runtime/clock.js';
import { blockerOf } from './admission.js';
import type { KubeApi, LiveObject, ObjectAddress, WatchEvent, WriteOptions } from './api.js';
import { LEASES } from './builtin-types.js';
import { loadCredentials } from './credentials.js';
import { discover } from './discovery.js';
import { KubeError, hasReason, hasStatus, statusError } from './errors.js';
import type { KubeconfigSelection } from './kubeconfig.js';
import { PageSizer } from './pages.js';
import { serviceAccountOf } from './token-subject.js';
import { type KubeRequest, KubeTransport } from './transport.js';
import { collectionPath, objectPath } from './wire.js';

export interface KubeClientOptions extends KubeconfigSelection {
  readonly clock: Clock;
  /** How long the server may stay silent during a request. The default outlasts an admission webhook's 30 seconds. */
  readonly timeoutMs?: number;
  /** The server is asked to end each watch after this long. A watch that stays silent 20% longer is treated as dead. */
  readonly watchSeconds?: number;
}

export interface KubeClient extends KubeApi {
  readonly server: string;
  close(): void;
}

/**
 * A busy server raises `Retry-After` up to 32 seconds, which is longer than a Lease lasts. Losing the Lease would add to
 * the load, because the next leader lists everything again.
 */
const LONGEST_LEASE_THROTTLE_MS = 1000;
const METADATA_LIST = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';

function checkObject(body: Json): LiveObject {
  if (isObject(valueAt(body, 'metadata'))) return body as LiveObject;
  throw new KubeError(
    0,
    'Unreachable',
    'The API server answered with something other than a Kubernetes object. Check the server URL in the kubeconfig, and any proxy in between.',
  );
}

function writeQuery({ fieldManager, dryRun }: WriteOptions): KubeRequest['query'] {
  return { fieldManager, dryRun: dryRun ? 'All' : undefined, fieldValidation: 'Strict' };
}

function retriesFor(
  { type }: ObjectAddress,
  { beforeRetry }: Pick<WriteOptions, 'beforeRetry'> = {},
): Pick<KubeRequest, 'beforeRetry' | 'longestThrottleMs'> {
  return { beforeRetry, longestThrottleMs: type === LEASES ? LONGEST_LEASE_THROTTLE_MS : undefined };
}

/** Reads the kubeconfig, but sends nothing until the first call. */
export function connect(options: KubeClientOptions): KubeClient {
  const { clock, timeoutMs = 40_000, watchSeconds = 50 } = options;
  const credentials = loadCredentials(options, clock);
  const transport = new KubeTransport(credentials, clock);
  const send = (request: Omit<KubeRequest, 'stallTimeoutMs'>): Promise<Json> =>
    transport.json({ ...request, stallTimeoutMs: timeoutMs });

  return {
    server: credentials.server.origin,
    close: () => transport.close(),
    isThrottled: () => transport.isThrottled,

    version: async (signal) => stringAt(await send({ method: 'GET', path: '/version', signal }), 'gitVersion') ?? '',

    discover: (signal) => discover((path, accept) => send({ method: 'GET', path, accept, signal })),

    async username(signal) {
      const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
      try {
        const review = await send({
          method: 'POST',
          path: `/apis/${body.apiVersion}/selfsubjectreviews`,
          body,
          signal,
        });
        return stringAt(review, 'status', 'userInfo', 'username');
      } catch (error) {
        const isBlocked = blockerOf(error) !== undefined;
        if (!isBlocked && !hasStatus(error, 403, 404)) throw error;
        const account = serviceAccountOf(await credentials.current());
        // A webhook for all resources also covers the review. The name will be known again once that works.
        if (isBlocked && account === undefined) throw error;
        return account;
      }
    },

    async get(address, signal) {
      try {
        return checkObject(await send({ method: 'GET', path: objectPath(address), ...retriesFor(address), signal }));
      } catch (error) {
        if (hasReason(error, 'NotFound')) return undefined;
        throw error;
      }
    },

    async *list(query, signal) {
      const { apiVersion, kind } = query.type;
      const accept = query.metadataOnly ? METADATA_LIST : undefined;
      const [path, pages] = [collectionPath(query), new PageSizer()];
      let next: string | undefined;
      do {
        const exact = query.at && !next ? { resourceVersion: query.at, resourceVersionMatch: 'Exact' } : {};
        const parameters = {
          labelSelector: query.labelSelector,
          fieldSelector: query.fieldSelector,
          continue: next,
          ...exact,
        };
        const page = checkObject(
          await pages.read((limit, maxBytes) => {
            const request = { path, query: { ...parameters, limit: String(limit) }, accept, signal };
            return transport.sizedJson({ method: 'GET', ...request, stallTimeoutMs: timeoutMs }, maxBytes);
          }),
        );
        // In lists of built-in kinds, the server leaves `apiVersion` and `kind` out of each item.
        const items = objectsAt(page, 'items').map((item) => checkObject({ ...item, apiVersion, kind }));
        next = stringAt(page, 'metadata', 'continue');
        yield { items, resourceVersion: page.metadata.resourceVersion, ...(next && { hasMore: true }) };
      } while (next);
    },

    async *watch(query, resourceVersion, signal) {
      const events = transport.lines({
        method: 'GET',
        path: collectionPath(query),
        query: {
          watch: 'true',
          allowWatchBookmarks: 'true',
          labelSelector: query.labelSelector,
          resourceVersion,
          timeoutSeconds: String(watchSeconds),
        },
        stallTimeoutMs: watchSeconds * 1200,
        signal,
      });
      for await (const event of events) {
        const object = valueAt(event, 'object') ?? null;
        if (stringAt(event, 'type') === 'ERROR') throw statusError(object);
        yield { type: stringAt(event, 'type') as WatchEvent['type'], object: checkObject(object) };
      }
    },

    create: async (address, body, write, signal) =>
      checkObject(
        await send({
          method: 'POST',
          path: collectionPath(address),
          query: writeQuery(write),
          body,
          ...retriesFor(address, write),
          signal,
        }),
      ),

    async apply(address, body, write, signal) {
      const query = { ...writeQuery(write), force: 'true' };
      const contentType = 'application/apply-patch+yaml';
      return checkObject(
        await send({
          method: 'PATCH',
          path: objectPath(address),
          query,
          contentType,
          body,
          ...retriesFor(address, write),
          signal,
        }),
      );
    },

    async patch(address, body, write, signal) {
      const query = writeQuery(write);
      const contentType = 'application/merge-patch+json';
      return checkObject(
        await send({
          method: 'PATCH',
          path: objectPath(address),
          query,
          contentType,
          body,
          ...retriesFor(address, write),
          signal,
        }),
      );
    },

    async delete(address, deletion, signal) {
      const { uid, resourceVersion, propagationPolicy } = deletion;
      const preconditions = { uid, resourceVersion };
      const body = { apiVersion: 'v1', kind: 'DeleteOptions', propagationPolicy, preconditions };
      try {
        await send({ method: 'DELETE', path: objectPath(address), body, ...retriesFor(address, deletion), signal });
      } catch (error) {
        if (!hasReason(error, 'NotFound')) throw error;
      }
    },
  };
}
