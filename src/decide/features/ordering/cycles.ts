import { type Diagnostic, errorAt, warningAt } from '../../../api/diagnostics.js';
import { CLI_UTILS_DEPENDS_ON } from '../../../api/kubernetes/depends-on.js';
import { type ResourceKey, describeKey } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { type ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import { compareWaves } from '../../../api/protocol/order.js';
import { ensure, groupBy } from '../../../base/collections.js';
import { type Need, type OrderNode } from './nodes.js';

/** A Chart, a wave or a step of a Chart. With a vertex for each, n objects that wait for m others take n + m edges. */
interface Group {
  readonly name?: string;
  readonly edges: readonly Edge[];
}

type Vertex = OrderNode | Group;

interface Edge {
  readonly to: Vertex;
  /** Joins the names of the two vertices in a message. Absent on the way out of a group without a name. */
  readonly verb?: string;
  readonly need?: Need;
  readonly cliUtilsNeed?: ResourceKey;
  readonly isWave?: boolean;
}

interface Step {
  readonly from: Vertex;
  readonly edge: Edge;
}

export type MembersOf = (key: ResourceKey) => readonly OrderNode[];

const isNode = (vertex: Vertex): vertex is OrderNode => 'key' in vertex;
const groupOf = (members: readonly Vertex[]): Group => ({ edges: members.map((to) => ({ to })) });

/** For each node of a later wave, the group of everything before it. */
function earlierWaves(nodes: readonly OrderNode[]): Map<OrderNode, Group> {
  const groups = new Map<OrderNode, Group>();
  const ranked = nodes.flatMap((node) => (node.wave ? { node, wave: node.wave } : []));
  for (const members of groupBy(ranked, ({ wave }) => wave.unit).values()) {
    members.sort((a, b) => compareWaves(a.wave, b.wave));
    let earlier: Group | undefined;
    for (const alike of groupBy(members, ({ wave }) => `${wave.phase} ${wave.number}`).values()) {
      for (const { node } of alike) if (earlier) groups.set(node, earlier);
      const awaited = alike.filter(({ wave }) => !wave.isPassive).map(({ node }) => node);
      earlier = groupOf(earlier ? [...awaited, earlier] : awaited);
    }
  }
  return groups;
}

class Edges {
  readonly #groups = new Map<string, Group>();
  readonly #earlierWaves: ReadonlyMap<OrderNode, Group>;

  constructor(
    nodes: readonly OrderNode[],
    private readonly membersOf: MembersOf,
  ) {
    this.#earlierWaves = earlierWaves(nodes);
  }

  from(vertex: Vertex): readonly Edge[] {
    if (!isNode(vertex)) return vertex.edges;
    const { clusters, needs, cliUtilsNeeds, uses, wave, problem } = vertex;
    const dependency = (key: ResourceKey): Edge => ({ to: this.#named(key, clusters, true), verb: 'depends on' });
    const earlier = wave && this.#earlierWaves.get(vertex);
    return [
      ...(problem === undefined ? needs : []).map((need) => ({ ...dependency(need.key), need })),
      ...cliUtilsNeeds.map((key) => ({ ...dependency(key), cliUtilsNeed: key })),
      ...uses.map((key) => ({ to: this.#named(key, clusters, false), verb: 'cannot do without' })),
      ...(earlier ? [{ to: earlier, verb: 'is in a later sync wave than', isWave: true }] : []),
      ...this.#toEarlierStep(vertex),
    ];
  }

  /** The parts of a resource or Chart that a node on these clusters waits for. */
  #named(key: ResourceKey, clusters: ClusterSet, acrossClusters: boolean): Group {
    return ensure(this.#groups, `${key} ${clusters.id} ${acrossClusters}`, () => {
      const all = this.membersOf(key);
      const awaitsAll = clusters.size === 0 || (acrossClusters && clusters.minus(clustersOf(all)).size > 0);
      const members = awaitsAll ? all : all.filter((member) => member.clusters.intersect(clusters).size > 0);
      if (all[0]?.key === key) return groupOf(members);
      return { name: describeKey(key), edges: members.map((to) => ({ to, verb: 'contains' })) };
    });
  }

  #toEarlierStep({ chart, step }: OrderNode): Edge[] {
    if (chart === undefined || step === undefined || step === 'Pre') return [];
    const before = step === 'Main' ? 'Pre' : 'Main';
    const members = (): Group => groupOf(this.membersOf(chart).filter((member) => member.step === before));
    return [{ to: ensure(this.#groups, `${chart} ${before}`, members), verb: "comes, in Helm's order, after" }];
  }
}

/** A depth-first search that needs no stack frames, since a chain may be thousands long. It adds to `cleared`. */
function cycleFrom(start: Vertex, edges: Edges, cleared: Set<Vertex>): Step[] | undefined {
  const path: { from: Vertex; edges: readonly Edge[]; at: number }[] = [];
  const depths = new Map<Vertex, number>();
  const enter = (from: Vertex): unknown => depths.set(from, path.push({ from, edges: edges.from(from), at: -1 }) - 1);
  if (!cleared.has(start)) enter(start);
  for (let top = path.at(-1); top; top = path.at(-1)) {
    const edge = top.edges[++top.at];
    if (!edge) {
      cleared.add(top.from);
      path.pop();
    } else if (!cleared.has(edge.to)) {
      const depth = depths.get(edge.to);
      if (depth !== undefined)
        return path.slice(depth).map((each) => ({ from: each.from, edge: each.edges[each.at] as Edge }));
      enter(edge.to);
    }
  }
  return undefined;
}

const LONGEST_CYCLE_SHOWN = 12;

/** `A depends on B, which contains C, which depends on A`, starting at `first`. */
function describeCycle(cycle: readonly Step[], first: Step): string {
  const at = cycle.indexOf(first);
  const words = [...cycle.slice(at), ...cycle.slice(0, at)].flatMap(({ edge: { verb, to } }) => [
    ...(verb === undefined ? [] : [`, which ${verb}`]),
    ...(isNode(to) ? [` ${describeKey(to.key)}`] : to.name === undefined ? [] : [` ${to.name}`]),
  ]);
  const start = describeKey((first.from as OrderNode).key);
  const shown = words
    .slice(0, 2 * LONGEST_CYCLE_SHOWN)
    .join('')
    .replace(', which', start);
  return words.length > 2 * LONGEST_CYCLE_SHOWN ? `${shown}, and so on back to ${start}` : shown;
}

/** Removes an edge of the cycle. Only gitmada's own annotation makes that an error, since fleets already have the others. */
function cut(cycle: readonly Step[]): Diagnostic | undefined {
  const declared = cycle.filter(({ edge }) => edge.need);
  const [own] = declared;
  if (own?.edge.need) {
    const { key, declaredBy, location } = own.edge.need;
    const message = `The dependencies form a cycle: ${describeCycle(cycle, own)}. Remove one of them, such as ${describeKey(key)} from the ${ANNOTATIONS.dependsOn} of ${declaredBy}`;
    for (const { from } of declared) (from as OrderNode).problem = message;
    return errorAt(location, 'DependencyCycle', `${message}.`);
  }
  const step = cycle.find(({ edge }) => edge.cliUtilsNeed) ?? cycle.find(({ edge }) => edge.isWave);
  if (!step) {
    // The agent's stages contradict Helm's, as when a hook uses a ConfigMap of its chart. Helm would not wait either.
    for (const { from } of cycle) if (isNode(from)) from.uses = [];
    return undefined;
  }
  const node = step.from as OrderNode;
  const ignored = step.edge.isWave ? 'its sync wave' : `an entry of its ${CLI_UTILS_DEPENDS_ON}`;
  if (step.edge.isWave) node.wave = undefined;
  else node.cliUtilsNeeds = node.cliUtilsNeeds.filter((key) => key !== step.edge.cliUtilsNeed);
  const message = `${describeKey(node.key)} is applied without regard to ${ignored}, because of a cycle: ${describeCycle(cycle, step)}. Change one of these.`;
  return warningAt(node.variant?.location, 'OrderIgnored', message);
}

/** Changes the nodes until none waits for itself, and reports one cycle for each annotation that is to blame. */
export function breakCycles(nodes: readonly OrderNode[], membersOf: MembersOf): Diagnostic[] {
  const edges = new Edges(nodes, membersOf);
  const cleared = new Set<Vertex>();
  const diagnostics = new Map<string, Diagnostic>();
  for (const node of nodes.filter(
    ({ needs, cliUtilsNeeds, wave, uses }) => wave ?? needs[0] ?? cliUtilsNeeds[0] ?? uses[0],
  )) {
    for (let cycle; (cycle = cycleFrom(node, edges, cleared));) {
      const found = cut(cycle);
      if (found) ensure(diagnostics, `${found.code} ${found.file} ${found.line}`, () => found);
    }
  }
  return [...diagnostics.values()];
}
