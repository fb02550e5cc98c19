import { refOf } from '../../../api/kubernetes/identity.js';
import { API_VERSIONS } from '../../../api/kubernetes/well-known.js';
import { groupBy } from '../../../base/collections.js';
import { canonicalJson } from '../../../base/json.js';
import { stringifyYaml } from '../../../base/yaml/index.js';
import { namesOf, union } from '../targets.js';
import type { Placed } from './placed.js';

const policy = (name: string, spec: object): string =>
  stringifyYaml({
    apiVersion: API_VERSIONS.policy,
    kind: 'ClusterPropagationPolicy',
    metadata: { name },
    spec: { conflictResolution: 'Overwrite', ...spec },
  });

function selectorsOf({ app: { content }, chartName, objects = [] }: Placed): object[] {
  if (content.type === 'manifests') return objects.map(refOf);
  return [{ apiVersion: API_VERSIONS.gitmada, kind: 'Chart', namespace: content.namespace, name: chartName }];
}

/** A resource has one policy, so resources are grouped by the clusters that they are suspended on. */
function suspensions(placed: readonly Placed[]): string[] {
  const suspended = placed
    .filter(({ app }) => app.suspended)
    .flatMap((each) => selectorsOf(each).map((selector) => ({ selector, target: each.target })));
  const resources = [...groupBy(suspended, ({ selector }) => canonicalJson(selector)).values()].map((alike) => ({
    selector: alike[0]?.selector,
    clusterNames: namesOf(union(alike.map(({ target }) => target)))?.sort(),
  }));
  return [...groupBy(resources, ({ clusterNames }) => clusterNames?.join()).values()].map((alike, index) => {
    const clusterNames = alike[0]?.clusterNames;
    const suspension = clusterNames ? { dispatchingOnClusters: { clusterNames } } : { dispatching: true };
    const spec = { priority: 1, resourceSelectors: alike.map(({ selector }) => selector), suspension };
    return `# These were suspended. Remove this policy to resume them.\n${policy(`suspended-${index + 1}`, spec)}`;
  });
}

export function policiesText(placed: readonly Placed[]): string {
  const everything = `# Places every object on the clusters that fleet.yaml gives its folder.
# Overwrite adopts the objects that are running. Remove it once the old tool is gone.
${policy('everything', { resourceSelectors: [{ apiVersion: '*', kind: '*' }] })}`;
  return [everything, ...suspensions(placed)].join('---\n');
}
