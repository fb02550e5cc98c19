import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { LEDGER_REF, workRef } from '../../../src/state/refs.js';
import { CHART_YAML, chartOf } from '../../source/programs.js';
import { cluster, clusterPolicy, yamlOf } from '../../support/manifests.js';
import { HubRig } from '../rig.js';

const BUILT_IN = [
  'v1/ConfigMap',
  'apps/v1/Deployment',
  'batch/v1/Job',
  'apiextensions.k8s.io/v1/CustomResourceDefinition',
];

/** A Cluster's status, with these APIs besides the usual ones. Each is GROUP/VERSION/KIND. */
export function statusOf(minor, ...apis) {
  const apiEnablements = [...BUILT_IN, ...apis].map((api) => {
    const kind = api.split('/').at(-1);
    return { groupVersion: api.slice(0, -kind.length - 1), resources: [{ name: `${kind.toLowerCase()}s`, kind }] };
  });
  return { kubernetesVersion: `v1.${minor}.0`, apiEnablements };
}

export const configMapOf = (name, text) =>
  `---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\ndata:\n  it: '${text}'\n`;

export const jobOf = (name, image, hook = '') =>
  `---\napiVersion: batch/v1\nkind: Job\nmetadata: {name: ${name}, annotations: {${hook && `helm.sh/hook: '${hook}'`}}}\nspec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: '${image}'}]}}}\n`;

export const when = (condition, text) => `{{ if ${condition} }}\n${text}{{ end }}\n`;

/** A hub on a real repository, with real Helm. The test plays agents that apply everything, and finish every Job. */
export class ChartFleet {
  /** What each cluster's agent reports. A cluster without an entry has no agent yet. */
  statuses = {};
  clusters = [];
  clusterOf = (name) => cluster(name);
  /** Options that every hub of this fleet gets. */
  hubOptions = {};
  /** Each Job that a cluster has run, as `cluster name`. */
  #ran = new Map();
  #told = 0;
  #runs = 0;

  static async start(programs, statuses, template, { chartYaml = CHART_YAML } = {}) {
    const fleet = Object.assign(new ChartFleet(), { statuses, template, chartYaml, clusters: Object.keys(statuses) });
    fleet.watched = programs.watched();
    for (const [name, value] of Object.entries(fleet.watched.env)) vi.stubEnv(name, value);
    fleet.rig = await HubRig.create({ usesGit: 'whenNeeded' });
    return fleet.restart();
  }

  restart(options = {}) {
    this.hub = this.rig.hub({ ...this.hubOptions, ...options });
    return this;
  }

  /** Commits the Chart `web` with these values. */
  commit(values = {}, { name = 'web', placement = {}, spec = {}, more = [], files = {} } = {}) {
    const chart = chartOf(name, { path: 'app', values, ...spec });
    const objects = [this.clusters.map(this.clusterOf), chart, clusterPolicy('web', [chart], placement), more];
    const all = { 'app/Chart.yaml': this.chartYaml, 'app/templates/all.yaml': this.template, ...files };
    return this.rig.forceFiles('refs/heads/main', { ...all, 'all.yaml': yamlOf(objects) });
  }

  async release(...args) {
    await this.commit(...args);
    return this.settle();
  }

  /** Lets the hub and the agents take turns until the ledger stays. Returns the Jobs that have run since the last call. */
  async settle() {
    for (let round = 0, last; ; round++) {
      expect(round, 'rounds until the ledger stays').toBeLessThan(15);
      this.diagnostics = (await this.hub.step()).diagnostics;
      const tip = await this.rig.tip(LEDGER_REF);
      if (round > 0 && tip === last) break;
      last = tip;
      for (const name of this.clusters) await this.#report(name);
    }
    const ran = [...this.#ran.values()].slice(this.#told);
    this.#told = this.#ran.size;
    return ran.sort();
  }

  async #report(name) {
    if (!this.statuses[name] || !(await this.rig.tip(workRef(name)))) return;
    const entryOf = ({ id, work: { share, manifest } }) => {
      const health = 'Healthy';
      if (!share) return { work: id, applied: true, health };
      this.#ran.set(`${name} ${share.id}`, `${name} ${manifest.metadata.annotations['gitmada.io/hook'] ?? share.job}`);
      const done = { id: share.id, state: 'Complete', uid: share.id, succeeded: 1, failed: 0 };
      return { work: id, applied: true, health, share: done };
    };
    const works = new Map([...(await this.rig.work(name)).works].map(([key, work]) => [key, entryOf(work)]));
    await this.rig.report(name, { status: this.statuses[name], works });
  }

  async manifests(name) {
    return [...(await this.rig.work(name)).works.values()].map(({ work }) => work.manifest);
  }

  /** By cluster: the names of its objects, each with the text of `configMapOf`. Jobs and the Chart's record are left out. */
  async objects() {
    const of = async (name) =>
      (await this.manifests(name))
        .filter(({ kind, metadata }) => kind !== 'Job' && !metadata.name.startsWith('gitmada.'))
        .map(({ metadata, data }) => (data ? `${metadata.name}=${data.it}` : metadata.name))
        .sort()
        .join(' ');
    return Object.fromEntries(await Promise.all(this.clusters.map(async (name) => [name, await of(name)])));
  }

  async waits() {
    const waits = [...(await this.rig.ledger()).bindings.values()].flatMap((binding) => binding.waits);
    return [...new Set(waits.map(({ reason, clusters }) => `${reason} on ${clusters.names}`))];
  }

  /** How often Helm and Kustomize have run since the last call. */
  runs() {
    const before = this.#runs;
    return (this.#runs = this.watched.runs().length) - before;
  }

  /** Makes Helm hang until the returned function is called. */
  pauseHelm() {
    const [script, flag] = ['helm', 'paused'].map((name) => join(this.watched.env.PATH, name));
    const resume = () => rmSync(flag, { force: true });
    onTestFinished(resume);
    writeFileSync(flag, '');
    writeFileSync(
      script,
      readFileSync(script, 'utf8').replace('\n', `\nwhile [ -e '${flag}' ]; do /bin/sleep 0.05; done\n`),
    );
    return resume;
  }

  /** Loses the ledger, and has a new hub rebuild it. */
  async recover() {
    await this.rig.force(LEDGER_REF, undefined);
    return this.restart({ recover: true }).settle();
  }
}
