// The read-only API server that Helm renders against. It tells a chart a cluster's version and APIs, and answers
// `lookup` with the release's previous objects. The hub can reach no cluster, and a chart must read nothing else.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { unescape } from 'node:querystring';
import { type Manifest, groupKindOf, groupOf } from '../../api/kubernetes/identity.js';
import { groupBy } from '../../base/collections.js';
import { objectAt } from '../../base/json.js';
import { Scopes, definedKind } from '../../kinds/scope.js';
import { storedApisOf } from './built-in-apis.js';
import { type ServedApis, splitApi } from './capabilities.js';

export interface Get {
  readonly kind: string;
  readonly namespace?: string;
  /** Absent if a list was asked for. */
  readonly name?: string;
  readonly isFound: boolean;
}

export interface ServedCluster extends ServedApis {
  readonly release: { readonly name: string; readonly namespace: string };
  readonly previous: readonly Manifest[];
  /**
   * Kinds that the chart may render, as GROUP/VERSION/KIND. After rendering, Helm discovers the APIs again, and fails
   * on a kind that is not served. That is for the scheduler to judge, so these are served then, but not before.
   */
  readonly rendered: readonly string[];
  /** Called for each `lookup`. */
  readonly onGet?: (get: Get) => void;
}

const NOT_FOUND = { apiVersion: 'v1', kind: 'Status', status: 'Failure', reason: 'NotFound', code: 404 };

/**
 * Serves a cluster on loopback while `work` runs. The URL's path is a secret that keeps other local users out. It is
 * not a bearer token, because client-go sends those only over TLS.
 */
export async function withApiServer<Result>(
  cluster: ServedCluster,
  work: (url: string) => Promise<Result>,
): Promise<Result> {
  const prefix = Buffer.from(`/${randomBytes(16).toString('hex')}`);
  const answers = new Answers(cluster);
  const server = createServer(({ method, url = '', headers }, response) => {
    const given = Buffer.from(url).subarray(0, prefix.length);
    if (given.length !== prefix.length || !timingSafeEqual(given, prefix)) return void response.writeHead(401).end();
    if (method !== 'GET') return void response.writeHead(405).end();
    const path = url.slice(prefix.length).replace(/\?.*/, '');
    const discovery = /g=apidiscovery\.k8s\.io;v=(\w+);as=APIGroupDiscoveryList/.exec(headers.accept ?? '');
    const isDiscovery = discovery && /^\/apis?$/.test(path);
    const body = isDiscovery ? answers.groups(path === '/api', discovery[1] ?? '') : answers.at(path);
    const type = isDiscovery ? `application/json;${discovery[0]}` : 'application/json';
    response.writeHead(body ? 200 : 404, { 'content-type': type }).end(stringify(body ?? NOT_FOUND));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  try {
    return await work(`http://127.0.0.1:${(server.address() as AddressInfo).port}${prefix.toString()}`);
  } finally {
    server.close();
    server.closeAllConnections();
  }
}

const stringify = (body: object): string =>
  JSON.stringify(body, (_, value: unknown) => (typeof value === 'bigint' ? Number(value) : value));

/** Clients learn a resource's name from discovery, so it need not be the real plural. */
const resourceOf = (kind: string): string => `${kind.toLowerCase()}s`;

class Answers {
  readonly #scopes: Scopes;
  readonly #discovered = new Set<boolean>();

  constructor(private readonly cluster: ServedCluster) {
    this.#scopes = new Scopes(cluster.previous.flatMap((manifest) => definedKind(manifest) ?? []));
  }

  /** Aggregated discovery. Helm makes `.Capabilities.APIVersions` from the first answers. */
  groups(isCore: boolean, discoveryVersion: string): object {
    const { version, rendered } = this.cluster;
    const later = this.#discovered.has(isCore) ? [...storedApisOf(version), ...rendered] : [];
    this.#discovered.add(isCore);
    const apis = [...new Set([...this.cluster.apis, ...later])].map(splitApi);
    const byGroup = groupBy(apis, ({ groupVersion }) => groupOf(groupVersion));
    const items = [...byGroup]
      .filter(([group]) => (group === '') === isCore)
      .map(([group, ofGroup]) => ({
        metadata: { name: group },
        versions: [...groupBy(ofGroup, ({ groupVersion }) => groupVersion)].map(([apiVersion, ofVersion]) => {
          const version = apiVersion.slice(apiVersion.indexOf('/') + 1);
          const kinds = ofVersion.flatMap(({ kind }) => kind ?? []);
          const resources = kinds.map((kind) => ({
            resource: resourceOf(kind),
            responseKind: { group, version, kind },
            scope: this.#scopes.known({ apiVersion, kind }) ?? 'Namespaced',
            verbs: ['get', 'list'],
          }));
          return { version, resources };
        }),
      }));
    return { apiVersion: `apidiscovery.k8s.io/${discoveryVersion}`, kind: 'APIGroupDiscoveryList', items };
  }

  at(path: string): object | undefined {
    if (path === '/version') {
      const [major, minor] = this.cluster.version.match(/\d+/g) ?? [];
      return { major, minor, gitVersion: this.cluster.version };
    }
    const [, core, grouped, namespace, resource, name] =
      /^\/(?:api\/(v1)|apis\/([^/]+\/[^/]+))(?:(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?)?$/.exec(path) ?? [];
    const apiVersion = core ?? grouped;
    if (apiVersion === undefined) return undefined;
    const kinds = this.#kindsOf(apiVersion);
    // Even an API that is not served gets a list, because a 404 here would make `lookup` fail.
    if (resource === undefined) {
      const resources = kinds.map((kind) => ({
        name: resourceOf(kind),
        kind,
        namespaced: this.#scopes.known({ apiVersion, kind }) !== 'Cluster',
      }));
      return { apiVersion: 'v1', kind: 'APIResourceList', groupVersion: apiVersion, resources };
    }
    const kind = kinds.find((each) => resourceOf(each) === resource);
    if (kind === undefined) return undefined;
    const items = this.cluster.previous
      .filter((manifest) => groupKindOf(manifest) === groupKindOf({ apiVersion, kind }))
      .map((manifest) => this.#asStored(manifest))
      .filter(({ metadata }) => namespace === undefined || metadata.namespace === namespace);
    const found = items.find(({ metadata }) => name === undefined || metadata.name === unescape(name));
    this.cluster.onGet?.({ kind, namespace, name: name && unescape(name), isFound: found !== undefined });
    return name === undefined ? { apiVersion, kind: `${kind}List`, metadata: {}, items } : found;
  }

  #kindsOf(apiVersion: string): string[] {
    const { apis, version, previous } = this.cluster;
    const served = [...apis, ...storedApisOf(version)]
      .map(splitApi)
      .flatMap(({ groupVersion, kind }) => (groupVersion === apiVersion ? (kind ?? []) : []));
    const held = previous.filter((each) => groupOf(each.apiVersion) === groupOf(apiVersion)).map(({ kind }) => kind);
    return [...new Set([...served, ...held])];
  }

  /** An object as a cluster would hold it after `helm install`. Charts check Helm's marks to tell what is their own. */
  #asStored(manifest: Manifest): Manifest {
    const { name, namespace } = this.cluster.release;
    const { metadata } = manifest;
    return {
      ...(groupKindOf(manifest) === 'Secret' ? withoutStringData(manifest) : manifest),
      metadata: {
        ...metadata,
        namespace: this.#scopes.known(manifest) === 'Cluster' ? undefined : metadata.namespace || namespace,
        labels: { ...metadata.labels, 'app.kubernetes.io/managed-by': 'Helm' },
        annotations: {
          ...metadata.annotations,
          'meta.helm.sh/release-name': name,
          'meta.helm.sh/release-namespace': namespace,
        },
      },
    };
  }
}

function withoutStringData(secret: Manifest): Manifest {
  const plain = Object.entries(objectAt(secret, 'stringData') ?? {});
  if (plain.length === 0) return secret;
  const encoded = plain.map(([key, value]) => {
    return [key, Buffer.from(typeof value === 'string' ? value : '').toString('base64')] as const;
  });
  return { ...secret, stringData: undefined, data: { ...objectAt(secret, 'data'), ...Object.fromEntries(encoded) } };
}
