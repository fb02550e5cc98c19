// Reads what each part's annotations ask for.
import { type Diagnostic, type SourceLocation, errorAt, warningAt } from '../../../api/diagnostics.js';
import { CLI_UTILS_DEPENDS_ON, splitDependencies, syncWaveOf } from '../../../api/kubernetes/depends-on.js';
import { ARGO_HOOK, SYNC_PHASES, listedIn } from '../../../api/kubernetes/foreign-hooks.js';
import {
  type Manifest,
  type ResourceKey,
  describeResource,
  groupKindOf,
  keyOfManifest,
  refOf,
} from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import type { ClusterSet } from '../../../api/ledger/cluster-set.js';
import { type Wave, chartKeyOf } from '../../../api/protocol/order.js';
import { HELM_HOOK, chartOf, isHookRun } from '../../../api/source/chart.js';
import type { ChartOrder, Source, Template } from '../../../api/source/source.js';
import { unitOf } from '../../../api/source/unit.js';
import { groupBy } from '../../../base/collections.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import { cachedPerObject } from '../../model/derived.js';
import { primaryManifest } from '../../model/manifests.js';
import { type SourceNames, namesIn } from './names.js';
import type { Part } from './parts.js';

export interface Need {
  readonly key: ResourceKey;
  /** The object or Chart that has the annotation, as messages name it. */
  readonly declaredBy: string;
  readonly location: SourceLocation | undefined;
}

/** A part with its place in the order. The fields that can change are settled while the graph is built. */
export interface OrderNode extends Part {
  /** The key of its Chart. */
  readonly chart?: ResourceKey;
  /** Its step in an install or upgrade of that Chart. */
  readonly step?: 'Pre' | 'Main' | 'Post';
  needs: readonly Need[];
  cliUtilsNeeds: readonly ResourceKey[];
  uses: readonly ResourceKey[];
  wave?: Wave;
  /** Takes the place of `wave` if the source has no other wave in the unit. */
  soleWave?: Wave;
  /** The message of an error in its `gitmada.io/depends-on`. Its changes are then held. */
  problem?: string;
}

/** By key, the hooks that are no Jobs and the CRDs of `crds/`. The Hook gate releases these in steps of their own. */
const helmStepsIn = cachedPerObject(({ templates }: Source) => {
  const hooks = [...templates.values()].flatMap(({ variants }) => variants.flatMap((variant) => variant.hooks ?? []));
  return new Map(hooks.map(({ manifest, events }) => [keyOfManifest(manifest), stepOf(events)]));
});

const stepOf = (events: readonly string[]): 'Pre' | 'Post' =>
  events.some((each) => each.startsWith('pre-')) ? 'Pre' : 'Post';

export class NodeReader {
  /** By their text, since each object of a Chart repeats the Chart's. */
  readonly #diagnostics = new Map<string, Diagnostic>();
  readonly #names: SourceNames;
  readonly #charts: ReadonlyMap<string | undefined, ChartOrder[]>;

  constructor(
    private readonly committed: Source,
    private readonly fleet: FleetView,
  ) {
    this.#names = namesIn(committed);
    this.#charts = groupBy(committed.chartOrder?.filter(({ dependsOn }) => dependsOn) ?? [], ({ chart }) => chart);
  }

  get diagnostics(): Diagnostic[] {
    return [...this.#diagnostics.values()];
  }

  /** Gives several nodes if the definitions of the part's Chart have other dependencies on other clusters. */
  read(part: Part, template: Template | undefined): OrderNode[] {
    const [manifest] = part.manifests;
    const node = this.#readOwn(part, template);
    // Namespaces and shared objects are not the Chart's alone, and its record only tells which hooks are due.
    const isExempt = groupKindOf(manifest) === 'Namespace' || template?.isShared === true || part.variant?.hooks;
    const definitions = isExempt
      ? undefined
      : this.#charts.get(chartOf(template?.firedBy ? primaryManifest(template.firedBy) : manifest));
    if (!definitions) return [node];
    let rest = part.clusters;
    const nodes = definitions.flatMap((definition) => {
      const clusters = rest.intersect(this.fleet.matching(definition.targetCluster));
      rest = rest.minus(clusters);
      return clusters.size > 0 || part.clusters.size === 0 ? [this.#withChartNeeds(node, definition, clusters)] : [];
    });
    return rest.size > 0 ? [...nodes, { ...node, clusters: rest }] : nodes;
  }

  #readOwn(part: Part, template: Template | undefined): OrderNode {
    const { key, manifests, variant } = part;
    const [manifest] = manifests;
    const chart = chartOf(manifest);
    const step = chart === undefined || variant?.hooks ? undefined : this.#stepOf(key, manifest);
    const hasWave = variant && !variant.hooks && !template?.firedBy && (step ?? 'Main') === 'Main';
    const wave = hasWave ? { unit: unitOf(variant), ...rankOf(manifest) } : undefined;
    const node: OrderNode = {
      ...part,
      chart: chart && chartKeyOf(chart),
      step,
      wave,
      needs: [],
      cliUtilsNeeds: [],
      uses: [],
    };
    this.#addOwnNeeds(node);
    return node;
  }

  #stepOf(key: ResourceKey, manifest: Manifest): OrderNode['step'] {
    const events = isHookRun(manifest) ? listedIn(manifest, HELM_HOOK) : [];
    return events.length > 0 ? stepOf(events) : (helmStepsIn(this.committed).get(key) ?? 'Main');
  }

  #addOwnNeeds(node: OrderNode): void {
    const [manifest] = node.manifests;
    const { annotations = {}, namespace = chartOf(manifest)?.split('/')[0] } = manifest.metadata;
    const [own, foreign] = [annotations[ANNOTATIONS.dependsOn], annotations[CLI_UTILS_DEPENDS_ON]];
    if (!own && !foreign) return;
    const declaredBy = describeResource({
      ...refOf(manifest),
      name: annotations[ANNOTATIONS.hook] ?? manifest.metadata.name,
    });
    const origin = { declaredBy, location: node.variant?.location };
    this.#addNeeds(node, own ?? '', namespace, origin);
    node.cliUtilsNeeds = splitDependencies(foreign ?? '').flatMap((entry) => {
      const found = this.#names.findForCliUtils(entry);
      if ('key' in found) return found.key;
      const message = `${declaredBy} does not wait for "${entry}" in its ${CLI_UTILS_DEPENDS_ON}, which ${found.problem}.`;
      this.#report(warningAt(origin.location, 'OrderIgnored', message));
      return [];
    });
  }

  #withChartNeeds(node: OrderNode, { chart, dependsOn = '', location }: ChartOrder, clusters: ClusterSet): OrderNode {
    const copy = { ...node, clusters };
    this.#addNeeds(copy, dependsOn, chart.split('/')[0], { declaredBy: `Chart ${chart}`, location });
    return copy;
  }

  #addNeeds(node: OrderNode, text: string, namespace: string | undefined, origin: Omit<Need, 'key'>): void {
    const needs = new Map(node.needs.map((need) => [need.key, need]));
    for (const entry of splitDependencies(text)) {
      const found = this.#names.find(entry, namespace);
      if ('key' in found) needs.set(found.key, needs.get(found.key) ?? { ...origin, key: found.key });
      else {
        const message = `${origin.declaredBy} depends on "${entry}", which ${found.problem}`;
        node.problem ??= message;
        // The name may be that of an object of a Chart that cannot be rendered at the moment.
        if (!this.committed.unavailableCharts)
          this.#report(errorAt(origin.location, 'UnknownDependency', `${message}.`));
      }
    }
    node.needs = [...needs.values()];
  }

  #report(diagnostic: Diagnostic): void {
    this.#diagnostics.set(`${diagnostic.file} ${diagnostic.message}`, diagnostic);
  }
}

/** An object that is a hook of several phases, and is applied only once, is applied in the first. */
function rankOf(manifest: Manifest): Pick<Wave, 'phase' | 'number'> {
  const phases = listedIn(manifest, ARGO_HOOK);
  return { phase: SYNC_PHASES.find((phase) => phases.includes(phase)) ?? 'Sync', number: syncWaveOf(manifest) ?? 0 };
}
