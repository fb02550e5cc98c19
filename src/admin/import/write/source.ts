// Lays out the new source.
import type { SourceLocation } from '../../../api/diagnostics.js';
import { API_VERSIONS } from '../../../api/kubernetes/well-known.js';
import { groupBy } from '../../../base/collections.js';
import { canonicalJson, compareText } from '../../../base/json.js';
import { printable } from '../../../base/table.js';
import { shortList } from '../../../base/words.js';
import { stringifyYaml } from '../../../base/yaml/index.js';
import { Scopes, definedKind } from '../../../kinds/scope.js';
import type { SourceFile } from '../../../source/files/source-file.js';
import type { App, Imported, Manifests } from '../model.js';
import { labelFrom, takeName } from '../names.js';
import type { Context } from '../read/context.js';
import { type Target, affinitiesOf, union } from '../targets.js';
import { annotationsFor, awaitedBy, dependsOn, usableRules, usedByAwaited } from './annotations.js';
import { type ChartPart, chartKeyOf, chartPartOf, chartText, reportDisabledHooks } from './charts.js';
import { checkEncrypted, checkObjects, checkSuspended, holdUnwritable } from './checks.js';
import { Copies } from './copies.js';
import { type Overlay, Overlays } from './overlay.js';
import { Claims, type Placed, encryptedValuesOf, objectsOf } from './placed.js';
import { policiesText } from './policies.js';
import { kustomizationText } from './yaml.js';

/** An entry of the Fleet's `spec.sources`. */
export interface Entry {
  readonly path: string;
  readonly target: Target;
  /** Why the entry is commented out, if it is. */
  readonly heldBy?: string;
}

export interface NewSource {
  readonly files: ReadonlyMap<string, string | Uint8Array>;
  readonly entries: readonly Entry[];
}

async function place(context: Context, apps: readonly App[], scopes: Scopes): Promise<Placed[]> {
  const valuesFiles = encryptedValuesOf(context, apps);
  const all = await Promise.all(
    apps.map(async (app) => ({ app, target: app.target, objects: await objectsOf(context, app, scopes, valuesFiles) })),
  );
  // An object cannot be taken out of a chart, so charts choose first. What is held back chooses last.
  const rank = ({ app }: Placed): number => 2 * Number(app.holds.length > 0) + Number(app.content.type === 'manifests');
  const claims = new Claims(context);
  return all.sort((a, b) => rank(a) - rank(b)).flatMap((each) => claims.add(each));
}

/** Why each part is held back: for its own reasons, or because it waits for one that is. */
function heldParts(awaited: ReadonlyMap<Placed, readonly Placed[]>): Map<Placed, string> {
  const describe = (holds: readonly SourceLocation[]): string =>
    shortList([...new Set(holds.map(({ file, line }) => `${file}:${line}`))], 3);
  const held = new Map(
    [...awaited.keys()]
      .filter(({ app }) => app.holds.length > 0)
      .map((part) => [part, `see the old ${describe(part.app.holds)}`]),
  );
  // The loop also visits the entries that it adds.
  for (const [part] of held)
    for (const [other, earlier] of awaited)
      if (!held.has(other) && earlier.includes(part)) held.set(other, `it depends on ${part.app.name}`);
  return held;
}

class Layout {
  readonly files = new Map<string, string | Uint8Array>();
  readonly entries: Entry[] = [];
  readonly #folders = new Set<string>();
  readonly #policies = new Set<string>();

  constructor(private readonly held: ReadonlyMap<Placed, string>) {}

  addOverlays(all: readonly { placed: Placed; overlay: Overlay }[]): void {
    const groups = this.#group(all, ({ placed, overlay }) => canonicalJson([placed.app.id, [...overlay.files]]));
    for (const { first, entry, alike } of groups) {
      const { overlay, placed } = first;
      this.#copy(overlay.copies);
      const isOneOfSeveral = groups.some(
        (other) => other.first !== first && other.first.placed.app.id === placed.app.id,
      );
      if (overlay.only !== undefined && entry.heldBy === undefined) this.entries.push({ ...entry, path: overlay.only });
      else this.#addFolder(folderNames('apps', placed.app.name, alike, isOneOfSeveral), overlay.files, entry);
    }
  }

  addCharts(all: readonly ChartPart[]): void {
    const groups = this.#group(all, chartKeyOf);
    for (const { first, entry, alike } of groups) {
      for (const { copies } of alike) this.#copy(copies);
      const { name, namespace } = first.metadata;
      const namesakes = groups.filter((other) => other.first !== first && other.first.metadata.name === name);
      const files = new Map([['release.yaml', chartText(alike, this.#policies)]]);
      // A kustomization is built only if spec.sources names it, and validate warns of one that it does not.
      if (entry.heldBy !== undefined)
        files.set('kustomization.yaml', kustomizationText({ resources: ['release.yaml'] }));
      const whole = namesakes.some((other) => other.first.metadata.namespace !== namespace)
        ? `${namespace}-${name}`
        : name;
      this.#addFolder(
        folderNames(
          'charts',
          whole,
          alike,
          namesakes.some((other) => other.first.metadata.namespace === namespace),
        ),
        files,
        entry,
      );
    }
  }

  #group<Item extends { placed: Placed }>(
    all: readonly Item[],
    keyOf: (item: Item) => string,
  ): { first: Item; alike: Item[]; entry: Omit<Entry, 'path'> }[] {
    return [...groupBy(all, (item) => `${this.held.has(item.placed)} ${keyOf(item)}`).values()].map((alike) => {
      const reasons = [...new Set(alike.flatMap(({ placed }) => this.held.get(placed) ?? []))];
      const entry = {
        target: union(alike.map(({ placed }) => placed.target)),
        heldBy: shortList(reasons, 3) || undefined,
      };
      return { first: alike[0] as Item, alike, entry };
    });
  }

  #addFolder(names: readonly string[], files: ReadonlyMap<string, string>, entry: Omit<Entry, 'path'>): void {
    const path = takeName(this.#folders, ...names);
    for (const [name, text] of files) this.files.set(`${path}/${name}`, text);
    this.entries.push({ ...entry, path });
  }

  #copy(copies: ReadonlyMap<string, SourceFile>): void {
    for (const [path, file] of copies) this.files.set(path, file.read());
  }
}

function folderNames(
  top: string,
  name: string,
  alike: readonly { placed: Placed }[],
  isOneOfSeveral: boolean,
): string[] {
  const { variant = '', content } = alike[0]?.placed.app ?? {};
  const namespace =
    content?.type === 'manifests'
      ? alike[0]?.placed.objects?.find(({ metadata }) => metadata.namespace)?.metadata.namespace
      : undefined;
  const own = isOneOfSeveral && alike.length === 1 ? `${name} ${variant}` : name;
  return [own, `${namespace ?? ''} ${own}`].map((each) => `${top}/${labelFrom(each, 80)}`);
}

function fleetText(entries: readonly Entry[]): string {
  const lines = entries.map(({ path, target, heldBy }) => {
    const text = affinitiesOf(target)
      .map((targetCluster) =>
        stringifyYaml([{ path, targetCluster: canonicalJson(targetCluster) === '{}' ? undefined : targetCluster }]),
      )
      .join('')
      .trimEnd();
    return (heldBy === undefined ? text : `Held back: ${printable(heldBy)}.\n${text}`.replace(/^/gm, '# ')).replace(
      /^/gm,
      '    ',
    );
  });
  const note = entries.some(({ heldBy }) => heldBy)
    ? '  # Finish an entry that is held back before you uncomment it. Until then, its objects run on, unmanaged.\n'
    : '';
  return `apiVersion: ${API_VERSIONS.gitmada}
kind: Fleet
metadata:
  name: fleet
spec:
  # Which folders go to which clusters. Of the others, only plain files are read.
${note}  sources:
    - path: policies
${lines.map((line) => `${line}\n`).join('')}`;
}

export async function writeSource(context: Context, { clusters, apps }: Imported): Promise<NewSource> {
  const scopes = new Scopes(
    apps.flatMap(({ content }) =>
      content.type === 'manifests' ? content.objects.flatMap((object) => definedKind(object) ?? []) : [],
    ),
  );
  const placed = await place(context, apps, scopes);
  const parts = groupBy(placed, ({ app }) => app);
  const awaited = new Map(placed.map((part) => [part, awaitedBy(part, (app) => parts.get(app) ?? [])]));
  const orderOf = (part: Placed): Record<string, string> => dependsOn(awaited.get(part) ?? []);

  const writer = new Overlays(context, new Copies(context, encryptedValuesOf(context, apps)), scopes);
  const overlayOf = async (part: Placed, content: Manifests): Promise<{ placed: Placed; overlay: Overlay }[]> => {
    const { app } = part;
    const [rules, order] = [usableRules(app, context.findings), orderOf(part)];
    checkObjects(context, app, content);
    const isUsed = usedByAwaited(part, awaited);
    const overlay = await writer.write(content, (object) =>
      annotationsFor(object, app, rules, isUsed(object) ? {} : order),
    );
    if (overlay) await checkEncrypted(context, app, overlay);
    else holdUnwritable(context, app, content);
    return overlay ? [{ placed: part, overlay }] : [];
  };
  const overlays = await Promise.all(
    placed.flatMap((part) =>
      part.app.content.type === 'manifests' && part.objects?.length
        ? overlayOf(part, { ...part.app.content, objects: part.objects })
        : [],
    ),
  );
  const charts = await Promise.all(
    placed.flatMap((part) =>
      part.app.content.type === 'release' ? chartPartOf(context, part, part.app.content, orderOf(part)) : [],
    ),
  );

  reportDisabledHooks(context, charts);
  checkSuspended(context, awaited);

  const held = heldParts(awaited);
  const layout = new Layout(held);
  layout.addOverlays(overlays.flat());
  layout.addCharts(charts);
  const entries = layout.entries.sort((a, b) => compareText(a.path, b.path));
  const { files } = layout;
  files.set('fleet.yaml', fleetText(entries));
  files.set('policies/placement.yaml', policiesText(placed));
  for (const { name, labels } of clusters)
    files.set(
      `clusters/${name}.yaml`,
      stringifyYaml({
        apiVersion: API_VERSIONS.cluster,
        kind: 'Cluster',
        metadata: { name, labels },
        spec: { syncMode: 'Pull' },
      }),
    );
  return { files: new Map([...files].sort(([a], [b]) => compareText(a, b))), entries };
}
