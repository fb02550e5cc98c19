import type { SourceLocation } from '../../../api/diagnostics.js';
import { matchesLabels } from '../../../api/kubernetes/selectors.js';
import { groupBy } from '../../../base/collections.js';
import { objectAt, stringAt } from '../../../base/json.js';
import type { ImportedCluster } from '../model.js';
import { labelFrom } from '../names.js';
import { type Context, fieldsOf, isKind } from '../read/context.js';
import type { Fields } from '../read/fields.js';
import { type Written, nameOf } from '../read/repository.js';
import { EVERY_CLUSTER, type Target, intersect, named, selectedBy, subtract, union } from '../targets.js';

export const GROUP = 'fleet.cattle.io';

const labelsOf = ({ value }: Written): Record<string, string> | undefined =>
  objectAt(value, 'metadata', 'labels') as Record<string, string> | undefined;

const LOCAL = 'fleet-local';
const DISPLAY_NAME = 'management.cattle.io/cluster-display-name';

export const workspaceOf = ({ value }: Written): string => stringAt(value, 'metadata', 'namespace') ?? 'fleet-default';

/** The clusters and cluster groups that a GitRepo can target, which are those of its namespace. */
export class Workspace {
  /** The clusters of the repository that are in it, and those that a target has named. */
  readonly clusters = new Map<string, ImportedCluster>();
  /** Its clusters that would become one Cluster with another, which would get the bundles of both. */
  readonly holds: SourceLocation[] = [];
  readonly #groups: readonly Written[];

  /** Without a `namespace`, for a GitRepo that is not in the repository, it has everything. */
  constructor(
    private readonly context: Context,
    readonly namespace?: string,
  ) {
    const own = (kind: string): Written[] =>
      context.repository
        .find((object) => isKind(object, GROUP, kind))
        .filter((each) => namespace === undefined || workspaceOf(each) === namespace);
    this.#groups = own('ClusterGroup');
    const namesakes = groupBy(
      context.repository.find((object) => isKind(object, GROUP, 'Cluster')),
      ({ value }) => this.#nameOf(nameOf(value)),
    );
    for (const cluster of own('Cluster')) {
      const name = this.#nameOf(nameOf(cluster.value));
      const merged = new Set(namesakes.get(name)?.map((each) => `${workspaceOf(each)}/${nameOf(each.value)}`));
      if (merged.size > 1)
        context.findings.hold(
          this.holds,
          cluster.placeOf([]),
          `The clusters ${[...merged].join(', ')} would all be the Cluster ${name}. Give them different names in a copy of the repository, also in each clusterName, and import again.`,
        );
      this.clusters.set(name, { name, labels: labelsOf(cluster) });
      // The other fields say how Fleet's own agent is run.
      fieldsOf(context, cluster)
        .at('spec')
        .reportIfSet({ paused: 'was not converted. Name the cluster in the suspension of a policy.' });
    }
    if (this.isLocal) this.#called('local');
  }

  /** Whether this is the workspace of the cluster that Fleet runs in, which has no other. */
  get isLocal(): boolean {
    return this.namespace === LOCAL;
  }

  /** Its clusters: all but those of `all` that are in other workspaces, so that selectors match later ones too. */
  among(all: readonly string[]): Target {
    if (this.isLocal) return this.#called('local');
    const others = all.filter((name) => !this.clusters.has(name));
    return others.length > 0 ? subtract(EVERY_CLUSTER, named(...others)) : EVERY_CLUSTER;
  }

  /** The clusters that meet all criteria of a target. A target without criteria matches none. */
  matching(target: Fields): Target {
    const [name, group] = [target.skip('name').string('clusterName'), target.string('clusterGroup')];
    const [selector, groupSelector] = [target.selector('clusterSelector'), target.selector('clusterGroupSelector')];
    const groups = groupSelector && this.#groups.filter((each) => matchesLabels(groupSelector, labelsOf(each)));
    if (groups?.length === 0)
      target
        .at('clusterGroupSelector')
        .hold('matches no ClusterGroup of the repository. Put the ClusterGroups in the folder, and import again.');
    const criteria = [
      name === undefined ? undefined : this.#called(name),
      selector && selectedBy(selector),
      group === undefined ? undefined : this.group(group, target.at('clusterGroup')),
      groups && union(groups.map((each) => this.#membersOf(each))),
    ].filter((each) => each !== undefined);
    return criteria.length === 0 ? [] : criteria.reduce(intersect, EVERY_CLUSTER);
  }

  /** A group that is not in the repository becomes a label. */
  group(name: string, field: Fields): Target {
    const known = this.#groups.find(({ value }) => nameOf(value) === name);
    if (known) return this.#membersOf(known);
    const label = `cluster-group/${labelFrom(name)}`;
    this.context.findings.add(
      field.place,
      `The ClusterGroup ${name} is not in the repository. Give each of its Clusters the label ${label}: "true".`,
    );
    return selectedBy({ matchLabels: { [label]: 'true' } });
  }

  #membersOf(group: Written): Target {
    const selector = fieldsOf(this.context, group).at('spec').selector('selector');
    return selector ? selectedBy(selector) : [];
  }

  /** A `clusterName` also matches the name that Rancher shows. */
  #called(fleetName: string): Target {
    const name = this.#nameOf(fleetName);
    const known = [...this.clusters.values()].filter(
      (each) => each.name === name || each.labels?.[DISPLAY_NAME] === fleetName,
    );
    if (known.length > 0) return named(...known.map((each) => each.name));
    this.clusters.set(name, { name });
    return named(name);
  }

  #nameOf(fleetName: string): string {
    return fleetName === 'local' ? this.context.localCluster : labelFrom(fleetName);
  }
}
