import type { Write } from '../model/cluster.js';
import type { Site } from '../world/site.js';
import { keyOfApp } from '../world/source.js';
import type { World } from '../world/world.js';
import { type Journal, isAgent } from './journal.js';

const restartsOf = (deployment) => Number(deployment.spec.template.metadata.annotations?.['gitmada.io/restarts'] ?? 0);

/** Names what the pods were started with. The hashes in it mean nothing to the check. */
function recordOf(site: Site, deployment): string {
  const { data = {} } = JSON.parse(deployment.metadata.annotations['gitmada.io/pod-config'] ?? '{}');
  return Object.keys(data).length > 0 && JSON.stringify([site.name, deployment.metadata.uid, data]);
}

/** Checks that pods roll only for data that has reached the cluster and is new to them, and in the end always do. */
export class RestartCheck {
  /** By record: the data that an agent had last written to the cluster when the record first appeared. */
  readonly #startedWith = new Map<string, string>();
  readonly #written = new Map<Site, string>();

  constructor(
    private readonly world: World,
    journal: Journal,
  ) {
    const reader = world.history.apps.find(({ restarts }) => restarts);
    if (!reader) return;
    // A restored cluster has older data than the agent last wrote.
    world.on('cluster-reset', (site: Site) => this.#written.delete(site));
    journal.on('write', ({ actor, verb, key, before, after }: Write, site: Site) => {
      if (!isAgent(actor) || verb !== 'apply' || !after) return;
      if (site.appAt(key)?.name === reader.uses[0]) this.#written.set(site, JSON.stringify(after.data));
      if (key !== keyOfApp(reader)) return;
      const [record, data] = [recordOf(site, after), this.#written.get(site)];
      if (record && !this.#startedWith.has(record)) this.#startedWith.set(record, data);
      if (!before || restartsOf(after) <= restartsOf(before)) return;
      world.count('pods rolled for new data');
      if (data !== undefined && this.#startedWith.get(recordOf(site, before)) === data)
        world.violate('restarts', `${actor} rolled the pods of ${key}, which have the data that is in the cluster`);
    });
  }

  /** The violations that there would be if the fleet stayed as it is now. */
  problems(): string[] {
    const reader = this.world.history.apps.find(({ restarts }) => restarts);
    return [...this.#written].flatMap(([site, data]) =>
      site
        .managed(reader)
        .filter((deployment) => (this.#startedWith.get(recordOf(site, deployment)) ?? data) !== data)
        .map(() => `The pods of ${reader.name} on ${site.name} still have old data`),
    );
  }
}
