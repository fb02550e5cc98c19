import { matchesLabels } from '../../../api/kubernetes/selectors.js';
import { ensure } from '../../../base/collections.js';
import { objectAt } from '../../../base/json.js';
import type { ImportedCluster } from '../model.js';
import { labelFrom } from '../names.js';
import { type Context, fieldsOf, isKind } from '../read/context.js';
import type { Fields } from '../read/fields.js';
import { type Written, nameOf } from '../read/repository.js';
import { EVERY_CLUSTER, type Target, intersect, named, selectedBy, union } from '../targets.js';

export const GROUP = 'fleet.cattle.io';

const labelsOf = ({ value }: Written): Record<string, string> | undefined =>
  objectAt(value, 'metadata', 'labels') as Record<string, string> | undefined;

/** Fleet's clusters and cluster groups, as far as the repository has them. */
export class FleetClusters {
  readonly #clusters = new Map<string, ImportedCluster>();
  readonly #groups: readonly Written[];

  constructor(private readonly context: Context) {
    this.#groups = context.repository.find((object) => isKind(object, GROUP, 'ClusterGroup'));
    for (const cluster of context.repository.find((object) => isKind(object, GROUP, 'Cluster'))) {
      const name = this.#nameOf(nameOf(cluster.value));
      this.#clusters.set(name, { name, labels: labelsOf(cluster) });
      // The other fields say how Fleet's own agent is run.
      fieldsOf(context, cluster)
        .at('spec')
        .reportIfSet({ paused: 'was not converted. Name the cluster in the suspension of a policy.' });
    }
  }

  get all(): ImportedCluster[] {
    return [...this.#clusters.values()];
  }

  /** The cluster that Fleet runs in, which is the only one of the workspace `fleet-local`. */
  get local(): Target {
    return this.use('local');
  }

  use(fleetName: string): Target {
    const name = this.#nameOf(fleetName);
    ensure(this.#clusters, name, () => ({ name }));
    return named(name);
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
      name === undefined ? undefined : this.use(name),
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

  #nameOf(fleetName: string): string {
    return fleetName === 'local' ? this.context.localCluster : labelFrom(fleetName);
  }
}
