import type { SourceLocation } from '../../../api/diagnostics.js';
import { toolOf } from '../../../api/kubernetes/other-tools.js';
import { objectsAt, sameJson, stringAt, valueAt } from '../../../base/json.js';
import type { App, Imported } from '../model.js';
import {
  type Context,
  NO_IMPERSONATION,
  belongsToTool,
  fieldsOf,
  isKind,
  pathRules,
  reportLeftOut,
  reportUnreadable,
  subjectOf,
} from '../read/context.js';
import type { Fields } from '../read/fields.js';
import type { OwnUrl } from '../read/own-url.js';
import { nameOf } from '../read/repository.js';
import { named } from '../targets.js';
import { type Applied, type ClusterObjects, idOf, namespaceOf, referenceIn } from './cluster-objects.js';
import { type FluxCluster, clustersOf, isKustomization } from './clusters.js';
import { convertRelease, reportVersionSuffixes } from './helm-release.js';
import { type Cluster, buildKustomization } from './kustomization.js';
import { Sources, ownUrlOf } from './sources.js';

/** A Kustomization or HelmRelease on one cluster. */
interface Node {
  object: Applied;
  readonly parent?: Node;
  readonly children: Node[];
  readonly dependsOn: { readonly id: string; readonly field: Fields }[];
  app?: App;
}

const withDescendants = (node: Node): Node[] => [node, ...node.children.flatMap(withDescendants)];

/** Without `wait`, a Kustomization is ready before its children are. */
const requiredOf = (node: Node): Node[] =>
  valueAt(node.object.value, 'spec', 'wait') === true ? withDescendants(node) : [node];

const releasesOf = ({ children }: Node): Node[] => children.filter(({ object }) => !isKustomization(object.value));

function waitsFor(app: App, other: App): boolean {
  const awaited = new Set(app.after);
  // The loop also visits the entries that it adds.
  for (const { after } of awaited) for (const each of after) awaited.add(each);
  return awaited.has(other);
}

/** The kinds that are read where a Kustomization or HelmRelease refers to them. */
const SOURCE_KINDS = ['GitRepository', 'HelmRepository', 'OCIRepository', 'HelmChart', 'ArtifactGenerator', 'Bucket'];

const ADVICE: Record<string, string> = {
  Alert: 'Write a Notifier in its place.',
  Provider: 'Write a Notifier in its place.',
  Receiver: "Point the git host's webhook at the hub instead.",
  ImageRepository: 'Let Renovate update image tags instead.',
  ImagePolicy: 'Let Renovate update image tags instead.',
  ImageUpdateAutomation: 'Let Renovate update image tags instead.',
};

/** The Flux objects of one cluster, from its root Kustomizations down. */
class ClusterImport {
  readonly #cluster: Cluster;
  readonly #nodes = new Map<string, Node>();
  readonly #pending: Node[] = [];

  constructor(context: Context, own: OwnUrl, { name, roots }: FluxCluster) {
    const objects: ClusterObjects = new Map();
    this.#cluster = { name, context, objects, sources: new Sources(context, own, objects) };
    // Roots that were applied by hand have their sources and variables beside them.
    const beside = roots.flatMap(({ file }) => context.repository.documents(file));
    for (const each of beside) objects.set(idOf(each.value), { ...each, files: [each.file], holds: [] });
    for (const root of roots) {
      context.repository.reached.add(root.file);
      this.#add({ ...root, files: [root.file], holds: [] });
    }
  }

  async run(): Promise<App[]> {
    while (this.#pending.length > 0) {
      // A source or a ConfigMap of variables may come from another Kustomization, so build those that lack none first.
      const ready = this.#pending.filter((node) => this.#isReady(node));
      const batch = ready.length > 0 ? ready : this.#pending.slice(0, 1);
      for (const node of batch) this.#pending.splice(this.#pending.indexOf(node), 1);
      const results = await Promise.all(batch.map((node) => this.#convertAsApplied(node)));
      batch.forEach((node, index) => results[index]?.forEach((object) => this.#add(object, node)));
    }
    const nodes = [...this.#nodes.values()];
    for (const node of nodes.filter(({ object }) => object.value.kind === 'HelmRelease')) this.#convertRelease(node);
    for (const node of nodes) node.app?.after.push(...this.#awaitedBy(node, requiredOf));
    // People expect to wait for a Kustomization's releases. Without `wait` Flux does not, so that may be a cycle.
    for (const node of nodes)
      for (const release of this.#awaitedBy(node, releasesOf))
        if (node.app && !waitsFor(release, node.app)) node.app.after.push(release);
    return nodes.flatMap(({ app }) => app ?? []);
  }

  #add(object: Applied, parent?: Node): void {
    const { context, objects } = this.#cluster;
    const { value } = object;
    const [id, kind] = [idOf(value), stringAt(value, 'kind') ?? ''];
    objects.set(id, object);
    if (toolOf(value) !== 'flux' || SOURCE_KINDS.includes(kind) || this.#nodes.has(id)) return;
    if (!isKustomization(value) && !isKind(value, 'helm.toolkit.fluxcd.io', 'HelmRelease'))
      return reportLeftOut(context, object, ADVICE[kind] ?? 'Write what it stands for by hand.');
    const node: Node = { object, parent, children: [], dependsOn: [] };
    this.#nodes.set(id, node);
    parent?.children.push(node);
    if (isKustomization(value)) this.#pending.push(node);
  }

  #isReady({ object: { value } }: Node): boolean {
    const { objects, sources } = this.#cluster;
    const idIn = (reference: unknown): string =>
      `${stringAt(reference, 'kind')}/${stringAt(reference, 'namespace') ?? namespaceOf(value)}/${stringAt(reference, 'name')}`;
    const variables = objectsAt(value, 'spec', 'postBuild', 'substituteFrom');
    return (
      variables.every((each) => objects.has(idIn(each))) &&
      !sources.isPending(idIn(valueAt(value, 'spec', 'sourceRef')))
    );
  }

  #readDependencies(node: Node, spec: Fields): void {
    const { value } = node.object;
    for (const field of spec.items('dependsOn'))
      node.dependsOn.push({ id: referenceIn(field, value, stringAt(value, 'kind')), field });
  }

  /** A root applies itself, often with patches, and from then on the patched one runs. */
  async #convertAsApplied(node: Node): Promise<Applied[]> {
    const applied = await this.#convertKustomization(node);
    const { value } = node.object;
    const itself = applied.find((each) => idOf(each.value) === idOf(value));
    if (node.parent || !itself || sameJson(itself.value.spec, value.spec)) return applied;
    node.object = itself;
    node.dependsOn.length = 0;
    return this.#convertKustomization(node);
  }

  async #convertKustomization(node: Node): Promise<Applied[]> {
    const { name, context } = this.#cluster;
    const { value, holds } = node.object;
    const fields = fieldsOf(context, node.object);
    const spec = fields.at('spec').skip('interval', 'retryInterval', 'timeout', 'wait', 'healthChecks', 'validation');
    this.#readDependencies(node, spec);
    if (spec.has('kubeConfig')) {
      spec
        .at('kubeConfig')
        .hold(
          'deploys to another cluster, so nothing of it was imported. Give that cluster a folder in clusters/, and import again.',
        );
      return [];
    }
    const built = await buildKustomization(this.#cluster, spec, value);
    if (!built) return [];
    spec.at('decryption').skip('provider', 'secretRef', 'serviceAccountName');
    spec.reportIfSet({
      serviceAccountName: NO_IMPERSONATION,
      healthCheckExprs: 'were not converted. Write a Lua health rule for each kind that needs one.',
    });
    const ignore = pathRules(spec.items('ignore'));
    const own: SourceLocation[] = [...holds, ...fields.holds];
    node.app = {
      id: idOf(value),
      name: nameOf(value),
      variant: name,
      place: fields.place,
      target: named(name),
      content: built.content,
      after: [],
      holds: [
        ...own,
        ...built.applied.filter((each) => !belongsToTool('flux', each.value)).flatMap((each) => each.holds),
      ],
      keep: [spec.boolean('prune') !== true, spec.string('deletionPolicy') === 'Orphan'].includes(true),
      recreate: spec.boolean('force'),
      suspended: spec.boolean('suspend'),
      ignore,
    };
    fields.finish();
    return built.applied.map((each) => ({ ...each, holds: [...own, ...each.holds] }));
  }

  #convertRelease(node: Node): void {
    const fields = fieldsOf(this.#cluster.context, node.object);
    const app = convertRelease(this.#cluster, fields, node.object);
    if (!app) return;
    this.#readDependencies(node, fields.at('spec'));
    fields.finish();
    // Flux uninstalls a release when it prunes the HelmRelease, so whatever protects that protects the release.
    const { app: parent } = node.parent ?? {};
    const isMarked = ['labels', 'annotations'].some(
      (key) => stringAt(node.object.value, 'metadata', key, 'kustomize.toolkit.fluxcd.io/prune') === 'disabled',
    );
    node.app = { ...app, keep: isMarked || parent?.keep, suspended: app.suspended || parent?.suspended };
  }

  /** An object is created only once its parent's dependencies are ready, so it has those too. */
  #awaitedBy(node: Node, partsOf: (dependency: Node) => Node[]): App[] {
    const own = node.dependsOn.flatMap(({ id, field }) => {
      const awaited = this.#nodes.get(id);
      if (!awaited?.app)
        field.report(
          'names something that was not imported, so nothing waits for it. Add it to gitmada.io/depends-on once it is in the source.',
        );
      return awaited ? partsOf(awaited).flatMap(({ app }) => app ?? []) : [];
    });
    return [...own, ...(node.parent ? this.#awaitedBy(node.parent, partsOf) : [])].filter((app) => app !== node.app);
  }
}

export async function importFlux(context: Context): Promise<Imported> {
  const { repository, findings } = context;
  const [clusters, own] = [clustersOf(context), ownUrlOf(context)];
  const apps = await Promise.all(clusters.map((cluster) => new ClusterImport(context, own, cluster).run()));
  for (const { file, value, placeOf } of repository.find(
    (object) => toolOf(object) === 'flux' && nameOf(object) !== '',
  ))
    if (!repository.reached.has(file) && !SOURCE_KINDS.includes(stringAt(value, 'kind') ?? ''))
      findings.add(
        placeOf([]),
        `${subjectOf(value)} was left out, because no Kustomization that was imported reads its file. Check that no cluster runs it.`,
      );
  reportVersionSuffixes(context, apps.flat());
  reportUnreadable(context, /fluxcd\./);
  return { clusters: clusters.map(({ name }) => ({ name })), apps: apps.flat() };
}
