// One object twice: kubectl applies one twin, and the agent the other.
import { isObject, sameJson } from '../../../src/base/json.js';
import type { Random } from '../../simulation/runtime/random.js';
import { type AgentRig, FLEET_LABEL } from '../agent-rig.js';
import { GROUP, type Kind, type Slot } from './kinds.js';

export type Side = 'kubectl' | 'agent';
const BY_HAND = 'by-hand';
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const IDLE_DEFAULTS = [
  { partition: 0 },
  { maxSurge: 0, maxUnavailable: 1 },
  { maxUnavailable: 1 },
  { maxSurge: 0, maxUnavailable: 0 },
];
const EDITORS = ['kubectl-edit', 'kubectl-patch', 'kubectl-set'];

const at = (root: any, path: Slot['path']) => path.reduce((value, step) => value?.[step], root);

function put(root: any, path: Slot['path'], value: any) {
  const parent = at(root, path.slice(0, -1));
  if (value === undefined) delete parent[path.at(-1)!];
  else parent[path.at(-1)!] = structuredClone(value);
}

const withoutNulls = (value: any) => JSON.parse(JSON.stringify(value, (_, each) => each ?? undefined));
const isEmpty = (value: any) => value == null || (typeof value === 'object' && Object.keys(value).length === 0);

export class Twins {
  readonly manifest: any;
  /** Each edit so far, for the message of a failure. */
  readonly history: string[] = [];
  readonly #listsWithDuplicates = new Map<string, Slot['path']>();
  readonly #addedByHand: Slot['path'][] = [];
  /** kubectl creates the agent's twin too, and the agent adopts it in the next step. */
  readonly isAdopted: boolean;
  /** An older API server drops all managedFields when a hand edit adds a duplicate key, so nothing shows who made it. */
  isUntraceable = false;
  #earlierOwners: any[] | undefined;

  constructor(
    readonly kind: Kind,
    readonly name: string,
    private readonly rig: AgentRig,
    private readonly random: Random,
  ) {
    this.manifest = structuredClone({ apiVersion: kind.apiVersion, kind: kind.kind, metadata: {}, ...kind.base });
    this.editManifest(6);
    this.isAdopted = random.chance(0.3);
    if (this.isAdopted) this.history.push('created by kubectl');
  }

  nameOf(side: Side) {
    return `${this.name}-${side}`;
  }

  manifestOf(side: Side) {
    const namespace = this.kind.isClusterScoped ? undefined : this.rig.ns;
    return structuredClone({
      ...this.manifest,
      metadata: { ...this.manifest.metadata, name: this.nameOf(side), namespace },
    });
  }

  pathOf(side: Side) {
    const { apiVersion, plural, isClusterScoped } = this.kind;
    const scope = isClusterScoped ? '' : `/namespaces/${this.rig.ns}`;
    return `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}${scope}/${plural}/${this.nameOf(side)}`;
  }

  async get(side: Side): Promise<any> {
    return (await this.rig.member.request('GET', this.pathOf(side))).body;
  }

  editManifest(edits = this.random.between(1, 3)) {
    for (let edit = 0; edit < edits; edit++) {
      const { path, values } = this.random.pick(this.kind.slots);
      const value = this.random.pick(values);
      put(this.manifest, path, value);
      if (hasDuplicates(value) && !this.kind.apiVersion.includes(GROUP))
        this.#listsWithDuplicates.set(path.join(), path);
      this.history.push(`git: ${path.join('/')} = ${JSON.stringify(value)}`);
    }
  }

  /**
   * Gives a slot another value, as `kubectl edit` would. In a pod template and in RBAC rules the agent must leave no
   * trace of that, so there only its twin is edited. Elsewhere both are.
   */
  async editByHand() {
    const { path, values } = this.random.pick(this.kind.slots);
    const isGuarded = path.includes('template') || (this.kind.apiVersion.startsWith('rbac') && path.length === 1);
    const isMetadata = path[0] === 'metadata';
    // Outside those places kubectl removes a hand edit under a null on each apply, and the agent only when it writes.
    if (!isGuarded && !isMetadata && JSON.stringify(at(this.manifest, path) ?? null).includes('null')) return;
    // kubectl replaces a custom kind's list whole, and the agent leaves the items and fields that others have added.
    if (!isGuarded && this.kind.apiVersion.includes(GROUP) && ['ports', 'tags'].includes(`${path.at(-1)}`)) return;
    // The API server does not record who edits an object that has no managedFields.
    if (isGuarded && !(await this.get('agent')).metadata.managedFields) return;
    const value = this.random.pick(values.filter((each) => each !== null));
    const manager = this.random.pick(EDITORS);
    const change = (live: any) => {
      if (isMetadata) return put(live, path, { ...at(live, path), [BY_HAND]: 'yes', a: at(live, path)?.a && 'edited' });
      put(live, path, value && withoutNulls(value));
    };
    if (!(await this.#replace('agent', manager, change))) return;
    if (!isGuarded) await this.#replace('kubectl', manager, change);
    this.isUntraceable = isGuarded && !(await this.get('agent')).metadata.managedFields;
    if (!isGuarded && !isMetadata)
      this.#addedByHand.push(...leavesOf(value, path).filter((leaf) => !this.#isSet(leaf)));
    this.history.push(`${manager}: ${path.join('/')} = ${isMetadata ? BY_HAND : JSON.stringify(value)}`);
  }

  /** Damages the `managedFields` of the agent's twin. kubectl does not read them. */
  async damageOwners() {
    const entries = (await this.get('agent')).metadata.managedFields ?? [];
    const ours = entries.filter(({ manager }) => manager === 'gitmada');
    const others = entries.filter(({ manager }) => manager !== 'gitmada');
    const as = (changes: object) => ours.map((entry) => ({ ...entry, ...changes }));
    const damages = {
      wiped: [{}],
      restored: [...others, ...as({ manager: 'backup-tool', operation: 'Update' })],
      shared: [...entries, ...as({ manager: 'another-applier' })],
      stale: this.#earlierOwners ?? entries,
      'of a removed version': [...entries, ...as({ manager: 'old-tool', apiVersion: `${this.kind.apiVersion}alpha9` })],
    };
    // The agent tells what was added by hand from who owns it.
    if (entries.some(({ manager }) => EDITORS.includes(manager))) return;
    const [name, managedFields] = this.random.pick(Object.entries(damages));
    this.#earlierOwners ??= entries;
    await this.rig.member.request('PATCH', this.pathOf('agent'), { metadata: { managedFields } });
    this.history.push(`managedFields: ${name}`);
  }

  #isSet(path: Slot['path']) {
    return at(this.manifest, path) != null;
  }

  /** One step's edits: any of damage to `managedFields`, a hand edit and a commit. */
  async edit() {
    const [damages, editsByHand, editsManifest] = [0.25, 0.45, 0.8].map((p) => this.random.chance(p));
    if (damages) await this.damageOwners();
    if (editsByHand) await this.editByHand();
    if (editsManifest) this.editManifest();
    this.history.push('apply');
  }

  async #replace(side: Side, manager: string, change: (live: any) => void): Promise<boolean> {
    for (;;) {
      const live = await this.get(side);
      change(live);
      const { status } = await this.rig.member.request('PUT', `${this.pathOf(side)}?fieldManager=${manager}`, live);
      if (status !== 409) return status === 200;
    }
  }

  /** Both live objects, without what must differ between any two objects and what the two tools note for themselves. */
  async comparable(): Promise<Record<Side, any>> {
    const [kubectl, agent] = (await Promise.all([this.get('kubectl'), this.get('agent')])).map(contentOf);
    // When a manifest drops its last label, kubectl removes all labels. The agent leaves those of others.
    for (const map of ['labels', 'annotations'])
      if (kubectl.metadata[map][BY_HAND] === undefined) delete agent.metadata[map][BY_HAND];
    // Nor do the two agree on an addition inside a selector, or inside a map that a later manifest drops.
    for (const path of this.#addedByHand.filter((leaf) => !this.#isSet(leaf)))
      for (const each of [kubectl, agent]) if (isObject(at(each, path.slice(0, -1)))) put(each, path, undefined);
    // kubectl's patch mangles a list that has, or had, two items with one key. The manifest is the oracle for that list.
    for (const path of this.#listsWithDuplicates.values()) {
      const items = at(this.manifest, path);
      put(kubectl, path, items && withoutNulls(items));
      for (const each of [kubectl, agent]) put(each, path, meaningOf(path.at(-1), at(each, path) ?? []));
    }
    return { kubectl: tidy(kubectl), agent: tidy(agent) };
  }
}

function leavesOf(value: any, path: Slot['path']): Slot['path'][] {
  return isObject(value) ? Object.entries(value).flatMap(([name, field]) => leavesOf(field, [...path, name])) : [path];
}

function hasDuplicates(value: any) {
  const keys = Array.isArray(value)
    ? value.filter(isObject).map((item) => item.containerPort ?? item.ip ?? item.name)
    : [];
  return keys.some((key, index) => key !== undefined && keys.indexOf(key) !== index);
}

/** A list without its defaults. For `env`, the variables that the kubelet would give the container. */
function meaningOf(name: unknown, items: any[]) {
  if (name !== 'env') return items.map(({ protocol, ...item }) => item);
  const env = {};
  for (const { name, value = '', valueFrom } of items)
    env[name] = valueFrom?.fieldRef.fieldPath ?? value.replace(/\$\((\w+)\)/g, (text, other) => env[other] ?? text);
  return env;
}

function contentOf({ metadata: { labels = {}, annotations = {} }, status, secrets, ...rest }: any) {
  // `secrets` is left out because, before Kubernetes 1.24, each ServiceAccount gets a token with a random name.
  // These defaults linger under some histories and not others, and mean the same as no value.
  const { updateStrategy } = rest.spec ?? {};
  if (IDLE_DEFAULTS.some((each) => sameJson(each, updateStrategy?.rollingUpdate))) delete updateStrategy.rollingUpdate;
  const own = (key: string) =>
    [FLEET_LABEL, LAST_APPLIED].includes(key) || /^(deployment\.kubernetes|deprecated\.daemonset)/.test(key);
  const [ownLabels, ownAnnotations] = [labels, annotations].map((map) =>
    Object.fromEntries(Object.entries(map).filter(([key]) => !own(key))),
  );
  return { ...rest, metadata: { labels: ownLabels, annotations: ownAnnotations } };
}

const ALLOCATED = ['clusterIP', 'clusterIPs', 'nodePort', 'healthCheckNodePort'];

/** Hides allocated values, and treats an empty map or list as an absent one. */
function tidy(value: any): any {
  if (Array.isArray(value)) return value.map(tidy);
  if (!isObject(value)) return value;
  const fields = Object.entries(value).map(([name, field]) => [
    name,
    ALLOCATED.includes(name) ? 'allocated' : tidy(field),
  ]);
  return Object.fromEntries(fields.filter(([, field]) => !isEmpty(field)));
}
