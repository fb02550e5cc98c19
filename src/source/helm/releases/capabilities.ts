import { type Manifest, groupOf } from '../../../api/kubernetes/identity.js';
import type { ApiEnablement } from '../../../api/source/cluster.js';
import { groupBy } from '../../../base/collections.js';
import { compareText } from '../../../base/json.js';
import { definedGroupKind } from '../../../kinds/definitions.js';
import { BUILT_IN_KINDS } from '../../../kinds/scope.js';
import type { Capabilities } from '../capabilities.js';

const BUILT_IN_GROUPS = new Set(['extensions', ...BUILT_IN_KINDS.map(({ group }) => group)]);

const isBuiltIn = (groupVersion: string): boolean => BUILT_IN_GROUPS.has(groupOf(groupVersion));

const minorOf = (version: string): string | undefined => /\d+\.\d+/.exec(version)?.[0];

/** Adds APIs, and sorts them, so that equal capabilities have equal JSON. The first name of a kind wins. */
export function withApis({ kubernetesVersion, apis }: Capabilities, more: readonly ApiEnablement[]): Capabilities {
  const merged = [...groupBy([...apis, ...more], ({ groupVersion }) => groupVersion)].map(([groupVersion, alike]) => {
    const byKind = groupBy(
      alike.flatMap(({ resources }) => resources),
      ({ kind }) => kind,
    );
    const resources = [...byKind].map(([kind, [first]]) => ({ name: first?.name ?? '', kind }));
    return { groupVersion, resources: resources.sort((a, b) => compareText(a.kind, b.kind)) };
  });
  return { kubernetesVersion, apis: merged.sort((a, b) => compareText(a.groupVersion, b.groupVersion)) };
}

/**
 * Today's capabilities, and every API that was seen earlier. An API drops out of discovery whenever the server behind it
 * is down, and no object may be deleted for that. Only a built-in API goes, with the minor version that served it.
 */
export function accumulated(seen: Capabilities | undefined, today: Capabilities): Capabilities {
  const isSameMinor = minorOf(seen?.kubernetesVersion ?? '') === minorOf(today.kubernetesVersion);
  return withApis(today, seen?.apis.filter(({ groupVersion }) => isSameMinor || !isBuiltIn(groupVersion)) ?? []);
}

/** The kinds, as `Kind.group`, that the CRDs among these objects define. */
export const definedKindsOf = (manifests: readonly Manifest[]): string[] =>
  manifests.flatMap((manifest) => definedGroupKind(manifest) ?? []);

export function servedKindsOf(capabilities: Capabilities | undefined): Set<string> {
  const kindsOf = ({ groupVersion, resources }: ApiEnablement): string[] =>
    resources.map(({ kind }) => `${kind}.${groupOf(groupVersion)}`);
  return new Set(capabilities?.apis.flatMap(kindsOf));
}

/** Leaves out some kinds, each given as `Kind.group`. */
export function withoutKinds({ kubernetesVersion, apis }: Capabilities, kinds: ReadonlySet<string>): Capabilities {
  const left = apis.map(({ groupVersion, resources }) => ({
    groupVersion,
    resources: resources.filter(({ kind }) => !kinds.has(`${kind}.${groupOf(groupVersion)}`)),
  }));
  return { kubernetesVersion, apis: left };
}

/** The APIs of the custom resources among these objects. Their plural names are guesses, which only `lookup` reads. */
export function customApisOf(manifests: readonly Manifest[]): ApiEnablement[] {
  return manifests
    .filter(({ apiVersion }) => !isBuiltIn(apiVersion))
    .map(({ apiVersion, kind }) => ({
      groupVersion: apiVersion,
      resources: [{ name: `${kind.toLowerCase()}s`, kind }],
    }));
}

/** Whether an object is of a built-in kind that a cluster with these APIs does not serve. */
export function isRemovedKind({ apiVersion, kind }: Manifest, { apis }: Capabilities): boolean {
  const served = apis.find(({ groupVersion }) => groupVersion === apiVersion)?.resources;
  return isBuiltIn(apiVersion) && !served?.some((each) => each.kind === kind);
}
