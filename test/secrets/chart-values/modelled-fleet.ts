import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { pino } from 'pino';
import { afterAll, beforeAll, expect } from 'vitest';
import { keyOfManifest, refOf } from '../../../src/api/kubernetes/identity.js';
import { formatPointer, parsePointer } from '../../../src/api/kubernetes/ignored-fields.js';
import { ALL_AGENT_FEATURES } from '../../../src/api/protocol/agent-features.js';
import { chartTokenFor, isSecretData, tokenFieldsOf } from '../../../src/api/protocol/chart-tokens.js';
import { digest } from '../../../src/base/json.js';
import { leafAt, mapLeaves } from '../../../src/base/leaves.js';
import { decrypt, encrypt } from '../../../src/crypto/age.js';
import { decide, withNextSequence } from '../../../src/decide/decide.js';
import { emptyLedger } from '../../../src/decide/ledger/empty.js';
import { recoverLedger } from '../../../src/decide/recover/recovery.js';
import { loadSource } from '../../../src/fleet/loading.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { ValuesKeeper } from '../../../src/secrets/chart-values/keeper.js';
import { HubAgeKeys } from '../../../src/secrets/keys.js';
import { Sealing } from '../../../src/secrets/sealing.js';
import { readLedger, writeLedger } from '../../../src/state/ledger-branch.js';
import { deliveriesOf, translateReport } from '../../../src/state/seals.js';
import { sourceFiles } from '../../support/in-memory-fleet.js';
import { cluster, yamlOf } from '../../support/manifests.js';

export const CHART = 'default/db';
/** Every generated value starts with this. */
export const MARK = 'generatedvalue';

const KEYS = {};
let dir;

export function useAgeKeys() {
  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), 'gitmada-values-'));
    for (const name of ['hub', 'hub2', 'a', 'a2', 'b']) {
      const identity = await generateIdentity();
      KEYS[name] = { identity, recipient: await identityToRecipient(identity) };
    }
  });
  afterAll(() => rmSync(dir, { recursive: true, force: true }));
}

export const keyed = (name, key = name) =>
  cluster(name, { annotations: { 'gitmada.io/age-recipients': KEYS[key].recipient } });

const idOf = (version) => digest(version);
const withChart = (object) => ({
  ...object,
  metadata: { ...object.metadata, namespace: 'default', annotations: { 'gitmada.io/chart': CHART } },
});

/**
 * The hub's decision, values and sealing, in memory, with a function in place of Helm. A chart is
 * `({ version, generate, lookup, isUpgrade }) => objects`. helm.test.ts runs the same code with the real program.
 */
export class ModelledFleet {
  ledger = emptyLedger('test');
  reports = new Map();
  now = Date.parse('2030-01-01T00:00:00Z');
  hubKeys = ['hub'];
  /** The cluster of each real render. */
  renders = [];
  pastSources = new Map();
  /** Called before each real render. It may wait, or return a failure. */
  beforeRender = () => undefined;
  #drawn = 0;
  #releases = new WeakMap();
  #keeper;
  #loaded;
  #pin;

  constructor(chart) {
    this.chart = chart;
    this.restart();
  }

  /** A new hub process. With `wake`, it renders in the background. */
  restart(options = {}) {
    const clock = { now: () => this.now, elapsed: () => this.now };
    const findRelease = async (sources, { id, cluster: name }) =>
      sources
        .map((source) => this.#releases.get(source))
        .find((each) => each?.id === id)
        ?.of(name);
    this.#keeper = new ValuesKeeper({ clock, logger: pino({ enabled: false }), findRelease, ...options });
  }

  /** Makes the source one version of the chart and these objects. `salt` changes the tokens, and nothing else. */
  async setSource(version, objects, salt = '') {
    const id = idOf(salt + version);
    const draw = (text) => this.chart({ version, generate: () => text, lookup: () => undefined }).map(withChart);
    const [one, other] = [draw('1'), draw('2')];
    const { usable, diagnostics } = await loadSource(sourceFiles({ 'all.yaml': yamlOf(...objects, ...one) }));
    expect(usable, JSON.stringify(diagnostics)).toBeDefined();
    const masked = one.map((object, index) =>
      mapLeaves(object, (leaf, path) => {
        if (leaf === leafAt(other[index], path)) return leaf;
        const field = digest([keyOfManifest(object), path]);
        const token = chartTokenFor({ sort: 'generated', content: field, valuesId: id, field });
        return isSecretData(object, path) ? btoa(token) : token;
      }),
    );
    const templates = new Map(usable.source.templates);
    for (const manifest of masked) {
      const { key, variants } = templates.get(keyOfManifest(manifest));
      templates.set(key, { key, variants: [{ ...variants[0], manifest, digest: digest(manifest) }] });
    }
    const source = { ...usable.source, templates };
    const of = (name) => ({
      isUpgrade: true,
      usesLookup: true,
      hasGenerated: true,
      render: (request) => this.#render(version, masked, name, request),
    });
    this.#releases.set(source, { id, of });
    this.#loaded = { ...usable, source };
    const tree = digest([id, objects]).repeat(2);
    this.#pin = { commit: tree, tree };
    if (source.rollouts.length > 0) this.pastSources.set(tree, source);
  }

  async #render(version, masked, name, { previous, isUpgrade }) {
    this.renders.push(name);
    const failure = await this.beforeRender(name);
    if (failure) return { failure };
    const generate = () => `${MARK}${digest(++this.#drawn)}`;
    const lookup = (object) => previous.find(({ kind, metadata }) => kind === 'Secret' && metadata.name === object);
    const real = this.chart({ version, generate, lookup, isUpgrade });
    const fields = masked.flatMap((object, index) =>
      tokenFieldsOf(object).map(({ token, pointer }) => {
        const value = leafAt(real[index], parsePointer(pointer));
        return { token, pointer, value, object: refOf(object) };
      }),
    );
    return { fields, inputs: version };
  }

  async commit(version, ...objects) {
    await this.setSource(version, objects);
    return this.step();
  }

  /** One step of the hub. The ledger goes through its stored form. */
  async step({ isPushLost = false } = {}) {
    const file = this.hubKeys.length > 0 ? join(dir, `${this.hubKeys.join('-')}.key`) : undefined;
    if (file) writeFileSync(file, this.hubKeys.map((name) => KEYS[name].identity).join('\n'));
    this.keys = await HubAgeKeys.read(file, this.keys);
    const { ledger, now, pastSources } = this;
    const reports = new Map([...this.reports].map(([name, report]) => [name, translateReport(report, ledger.seals)]));
    const given = { ...this.#loaded, pin: this.#pin, pastSources, ledger, reports, heartbeatStates: new Map(), now };
    const { inputs, decision } = await this.#keeper.decide(given, this.keys, decide);
    this.decision = await new Sealing(undefined).seal(decision, inputs, this.keys, decide);
    if (isPushLost || this.decision.ledger === ledger) return this.decision;
    const store = new ObjectStore();
    const next = withNextSequence(ledger, this.decision.ledger);
    this.ledger = readLedger(store, writeLedger(store, next, { previous: undefined, now }));
    for (const name of this.ledger.members.keys()) if (!this.reports.has(name)) this.report(name);
    return this.decision;
  }

  /** The files on a cluster's work branch, by key. */
  branch(name) {
    const files = [...this.ledger.bindings.values()].flatMap((binding) =>
      binding.released.flatMap((group) => deliveriesOf(this.ledger, binding, group)),
    );
    const own = files.filter(({ clusters }) => clusters.has(name));
    return new Map(own.map(({ work }) => [keyOfManifest(work.work.manifest), work]));
  }

  /** A cluster's objects by name, as its agent would apply them, each with the `generated` of its seal. */
  async objects(name, key = name) {
    const objects = {};
    for (const { text, work } of this.branch(name).values()) {
      expect(text).not.toMatch(/ENC\[|RU5DW2|generatedvalue|Z2VuZXJhdGVkdmFsdW/);
      const { sealedData, ...manifest } = work.manifest;
      const opened = sealedData ? JSON.parse((await decrypt(sealedData, [KEYS[key].identity])).toString()) : {};
      const object = mapLeaves(manifest, (leaf, path) => opened.values?.[formatPointer(path)] ?? leaf);
      objects[manifest.metadata.name] = { ...object, generated: opened.generated };
    }
    return objects;
  }

  /** Has a cluster's agent report that its work branch is applied. */
  report(name, changes = {}) {
    const works = new Map(
      [...this.branch(name)].map(([key, { id }]) => [key, { work: id, applied: true, health: 'Healthy' }]),
    );
    const base = { agentVersion: 'test', features: ALL_AGENT_FEATURES, status: {}, deletions: [] };
    this.reports.set(name, { ...base, cluster: name, accepted: this.#stampOf(name), works, ...changes });
  }

  async reportLive(name, id, live) {
    const ciphertext = await encrypt(JSON.stringify({ cluster: name, chart: CHART, previous: [], ...live }), [
      KEYS.hub.recipient,
    ]);
    this.report(name, { liveValues: [{ chart: CHART, id, ciphertext }] });
  }

  #stampOf(name) {
    const { fleetId, epoch, sequence, members } = this.ledger;
    return {
      fleetId,
      epoch,
      sequence,
      cluster: name,
      membershipId: members.get(name).membershipId,
      ledgerCommit: 'none',
    };
  }

  /** Rebuilds the ledger from the work branches, in a new hub. */
  recover(stale = undefined) {
    const branchOf = (name) => ({
      stamp: this.#stampOf(name),
      settings: { heartbeatSeconds: 60 },
      works: this.branch(name),
    });
    const branches = new Map([...this.ledger.members.keys()].map((name) => [name, branchOf(name)]));
    this.ledger = recoverLedger({
      ...this.#loaded,
      stale,
      branches,
      reports: this.reports,
      now: this.now,
      newFleetId: 'new',
    });
    this.restart();
  }

  /** The waits of the chart's resources on a cluster, as `name: Reason`. */
  waits(name) {
    return [...this.ledger.bindings.values()].flatMap(({ resource, waits }) =>
      waits.filter(({ clusters }) => clusters.has(name)).map(({ reason }) => `${resource.name}: ${reason}`),
    );
  }
}
