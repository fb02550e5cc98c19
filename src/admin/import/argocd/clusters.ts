import { type JsonObject, objectAt } from '../../../base/json.js';
import { entriesOf } from '../read/entries.js';
import type { ImportedCluster } from '../model.js';
import { labelFrom } from '../names.js';
import { ARGO_SECRET_TYPE, type Context, labelOf } from '../read/context.js';
import type { Fields } from '../read/fields.js';
import { nameOf } from '../read/repository.js';

export interface ArgoCluster {
  readonly name: string;
  readonly server: string;
  readonly labels: Record<string, string>;
  readonly annotations: JsonObject;
}

export const IN_CLUSTER: ArgoCluster = {
  name: 'in-cluster',
  server: 'https://kubernetes.default.svc',
  labels: {},
  annotations: {},
};

/** The clusters that Argo CD knows, as far as their Secrets are in the repository, and those that Applications name. */
export class ArgoClusters {
  readonly declared: readonly ArgoCluster[];
  readonly #used = new Map<string, ImportedCluster>();
  /** The names that were made up from a server's address. */
  readonly #servers = new Map<string, string>();
  #isReported = false;

  constructor(private readonly context: Context) {
    this.declared = context.repository
      .find((object) => labelOf(object, ARGO_SECRET_TYPE) === 'cluster')
      .map(({ value }) => ({
        name: entriesOf(value).get('name') ?? nameOf(value),
        server: entriesOf(value).get('server') ?? `https://${nameOf(value)}`,
        labels: objectAt(value, 'metadata', 'labels') as Record<string, string>,
        annotations: objectAt(value, 'metadata', 'annotations') ?? {},
      }));
  }

  get used(): ImportedCluster[] {
    return [...this.#used.values()];
  }

  /** Says once that a generator's clusters have to be added by hand. */
  reportUnknown({ place }: Fields): void {
    if (this.#isReported) return;
    this.#isReported = true;
    const message =
      'The clusters that generators select are not in the repository. Add each with "gitmada join NAME --label KEY=VALUE", with the labels of its Secret in Argo CD.';
    this.context.findings.add(place, message);
  }

  /** The name of the Cluster for one of Argo CD's. */
  use(argoName: string): string {
    const name = argoName === IN_CLUSTER.name ? this.context.localCluster : labelFrom(argoName);
    const written = Object.entries(this.declared.find((each) => each.name === argoName)?.labels ?? {});
    const labels = written.filter(([key]) => key !== ARGO_SECRET_TYPE);
    if (!this.#used.has(name))
      this.#used.set(name, { name, ...(labels.length > 0 && { labels: Object.fromEntries(labels) }) });
    return name;
  }

  /** The Cluster of a `destination`. */
  of(destination: Fields): string | undefined {
    const [name, written] = [destination.string('name'), destination.string('server')];
    if (name !== undefined) return this.use(name);
    if (written === undefined) return void destination.hold('names no cluster, so the Application was left out.');
    const server = written.replace(/(\.cluster\.local)?(:443)?\/*$/, '');
    const known = [...this.declared, IN_CLUSTER].find((each) => each.server.replace(/(:443)?\/*$/, '') === server);
    if (known) return this.use(known.name);
    if (!this.#servers.has(server)) {
      this.#servers.set(server, labelFrom(server.replace(/^\w+:\/\/([^/]*@)?/, '')));
      destination
        .at('server')
        .report(
          `has no name in the repository, so its Cluster is called ${this.#servers.get(server)}. Rename it if you like, and check that no Application names it differently.`,
        );
    }
    return this.use(this.#servers.get(server) ?? '');
  }
}
