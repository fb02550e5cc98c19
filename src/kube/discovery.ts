import { type Json, type JsonObject, objectsAt, stringAt, valueAt } from '../base/json.js';
import type { DiscoveryResult, ResourceType } from './api.js';
import { KubeError } from './errors.js';
import { versionPath } from './wire.js';

type Read = (path: string, accept?: string) => Promise<Json>;

const aggregated = (version: string): string =>
  `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`;
const ACCEPT = [aggregated('v2'), aggregated('v2beta1'), 'application/json'].join(',');

/** The kinds of one API version. `types` is undefined if that version did not respond. */
interface Version {
  readonly apiVersion: string;
  readonly types?: ResourceType[];
}

/** Takes two requests if the server supports aggregated discovery, and otherwise one more for each API version. */
export async function discover(read: Read): Promise<DiscoveryResult> {
  const roots = await Promise.all(['/api', '/apis'].map(async (path) => versionsIn(await read(path, ACCEPT), read)));
  const versions = roots.flat();
  return {
    types: versions.flatMap(({ types = [] }) => types),
    unavailable: versions.filter(({ types }) => !types).map(({ apiVersion }) => apiVersion),
  };
}

async function versionsIn(root: Json, read: Read): Promise<Version[]> {
  switch (stringAt(root, 'kind')) {
    case 'APIGroupDiscoveryList':
      return objectsAt(root, 'items').flatMap((group) =>
        objectsAt(group, 'versions').map((version) => aggregatedVersion(stringAt(group, 'metadata', 'name'), version)),
      );
    case 'APIVersions':
      return [await readVersion('v1', read)];
    case 'APIGroupList': {
      const versions = objectsAt(root, 'groups').flatMap((group) => objectsAt(group, 'versions'));
      return Promise.all(versions.map((version) => readVersion(stringAt(version, 'groupVersion') ?? '', read)));
    }
    default:
      throw new KubeError(
        0,
        'Unreachable',
        "The server's discovery response is not that of a Kubernetes API server. Check the server URL in the kubeconfig.",
      );
  }
}

/** Filters out kinds that can only be created and are never stored, such as TokenReview. */
function isReadable(resource: JsonObject): boolean {
  const verbs = valueAt(resource, 'verbs');
  return Array.isArray(verbs) && verbs.includes('get');
}

function aggregatedVersion(group: string | undefined, version: JsonObject): Version {
  const apiVersion = [group, stringAt(version, 'version')].filter(Boolean).join('/');
  if (version.freshness === 'Stale') return { apiVersion };
  const types = objectsAt(version, 'resources')
    .filter(isReadable)
    .map((resource) => ({
      apiVersion,
      kind: stringAt(resource, 'responseKind', 'kind') ?? '',
      plural: stringAt(resource, 'resource') ?? '',
      namespaced: resource.scope === 'Namespaced',
      hasStatus: objectsAt(resource, 'subresources').some(({ subresource }) => subresource === 'status'),
    }));
  return { apiVersion, types };
}

async function readVersion(apiVersion: string, read: Read): Promise<Version> {
  try {
    const resources = objectsAt(await read(versionPath(apiVersion)), 'resources');
    const names = new Set(resources.map(({ name }) => name));
    const types = resources.filter(isReadable).map((resource) => ({
      apiVersion,
      kind: stringAt(resource, 'kind') ?? '',
      plural: stringAt(resource, 'name') ?? '',
      namespaced: resource.namespaced === true,
      hasStatus: names.has(`${stringAt(resource, 'name')}/status`),
    }));
    return { apiVersion, types: types.filter(({ plural }) => !plural.includes('/')) };
  } catch (error) {
    if (error instanceof KubeError) return { apiVersion };
    throw error;
  }
}
