import { formatDiagnostic, hasErrors } from '../../../../src/api/diagnostics.js';
import { objectKeyOf } from '../../../../src/api/ledger/ledger.js';
import { ensure } from '../../../../src/base/collections.js';
import { recoverLedger } from '../../../../src/decide/recover/recovery.js';
import { hashObject } from '../../../../src/git/objects/codec.js';
import { assemble } from '../../../../src/source/assemble/assemble.js';
import { readHelmOutput } from '../../../../src/source/helm/output.js';
import { parseFile } from '../../../../src/source/parse/parse-file.js';
import { object } from '../../../source/fixtures.js';
import { JobFleet } from '../../../support/job-fleet.js';
import { cluster, job, policy, yamlOf } from '../../../support/manifests.js';

export const helmHook = (events, weight = 0, more = {}) => ({
  annotations: { 'helm.sh/hook': events, 'helm.sh/hook-weight': String(weight), ...more },
});
export const task = (name, events, weight = 0, spec = {}) => job(name, { metadata: helmHook(events, weight), ...spec });
export const account = (name, metadata = {}) => object('v1', 'ServiceAccount', { name, ...metadata });

/** Makes a Job's pods run as this ServiceAccount. */
export function runningAs(serviceAccountName, workload) {
  Object.assign(workload.spec.template.spec, { serviceAccountName });
  return workload;
}

export const chartObject = (name, spec = {}) =>
  object('gitmada.io/v1alpha1', 'Chart', { name, namespace: 'apps' }, { spec: { path: 'chart', ...spec } });

/** A Chart, its policy, and what Helm would print for it. */
export function release(name, templates, { crds = [] as any[], placement = {}, spec = {}, options = {} } = {}) {
  const chart = chartObject(name, spec);
  const objects = [
    ...crds.map((value) => ({ value, template: 'crds/all.yaml' })),
    ...templates.map((value) => ({ value, template: 'templates/all.yaml' })),
  ];
  return { name, objects, manifests: [chart, policy(name, [chart], placement, { namespace: 'apps', ...options })] };
}

export const inFile = (path, ...manifests) => ({ path, manifests });

const parsedFiles = new Map();
const parsed = (path, objects) => {
  const text = yamlOf(objects);
  return ensure(parsedFiles, `${path}\n${text}`, () => parseFile(path, text));
};

/** A fleet whose Charts are given as Helm's output, so that no test has to wait for Helm. */
export class HookFleet extends JobFleet {
  clusters = [cluster('a'), cluster('b')];
  warnings: string[] = [];

  static async start(): Promise<HookFleet> {
    return Object.assign(new HookFleet(), await JobFleet.of([cluster('a'), cluster('b')]));
  }

  /** Makes these releases, files and manifests the whole source, and decides. */
  push(...items: any[]) {
    const all = items.flat();
    const plain = all.flatMap((each) => (each.kind ? each : each.path ? [] : each.manifests));
    const top = parsed('all.yaml', [this.clusters, plain]);
    const files = all.filter(({ path }) => path).map(({ path, manifests }) => parsed(path, manifests));
    const rendered = top.declarations
      .filter(({ into }) => into === 'charts')
      .map(({ value: chart }: any) => {
        const { objects } = all.find(({ name }) => name === chart.name);
        const output = JSON.parse(JSON.stringify({ objects, schemaSkipped: false }));
        return { ...readHelmOutput(chart, output, new Map()), builtBy: `Chart apps/${chart.name}` };
      });
    const parts = [top, ...files, ...rendered];
    const { source, diagnostics } = assemble(parts);
    const found = [...parts.flatMap((part) => part.diagnostics), ...diagnostics];
    if (hasErrors(found)) throw new Error(found.map(formatDiagnostic).join('\n'));
    this.warnings = found.map(({ code }) => code);
    this.loaded = { ...this.loaded, source };
    const tree = hashObject('blob', JSON.stringify(all));
    this.pastSources.set(tree, source);
    this.pin = source.rollouts.length > 0 ? { commit: tree, tree } : undefined;
    return this.decide();
  }

  /** The names of a cluster's objects. A hook's Job goes by the name that it was written with. */
  names(name) {
    const written = ({ manifest: { metadata } }) => metadata.annotations?.['gitmada.io/hook'] ?? metadata.name;
    return this.works(name).map(written).sort();
  }

  /** The Jobs that a cluster is to start, or is running. */
  open(name) {
    return this.works(name).filter(({ share }) => share && share.phase !== 'Closed');
  }

  /** Plays a cluster's agent until nothing more comes, and gives `describe` of each Job at its start. */
  play(name, { failing = '', describe = (hook: string) => hook } = {}) {
    const seen: string[] = [];
    for (let isSettled = false; !isSettled;) {
      const before = this.ledger;
      this.report(name);
      isSettled = this.decide().ledger === before;
      const [next] = this.open(name);
      if (!next) continue;
      const written = next.manifest.metadata.annotations?.['gitmada.io/hook'] ?? next.share.job;
      seen.push(describe(written));
      this.reportShares(name, next.share.job, written === failing ? 'Failed' : 'Complete');
      isSettled = false;
    }
    return seen;
  }

  /** Plays both clusters through a Rollout, and gives what they ran before and after its soak. */
  rollOut() {
    const early = [this.play('b'), this.play('a'), this.play('b')].flat();
    this.now += 61_000;
    return { early, late: [this.play('b'), this.play('a')].flat() };
  }

  /** Loses the ledger, and rebuilds it from the work branches and the reports. */
  recover() {
    const { ledger, loaded, reports, now } = this;
    const { fleetId, epoch, sequence, members, bindings } = ledger;
    const branchOf = ({ name, membershipId, heartbeatSeconds }) => {
      const works = [...bindings.values()].flatMap((binding) =>
        binding.released
          .filter(({ clusters }) => clusters.has(name))
          .map((group) => [objectKeyOf(binding, group), group.work]),
      );
      const stamp = { fleetId, epoch, sequence, cluster: name, membershipId, ledgerCommit: 'none' };
      return { stamp, settings: { heartbeatSeconds }, works: new Map(works) };
    };
    const branches = new Map([...members].map(([name, member]) => [name, branchOf(member)]));
    this.ledger = recoverLedger({ ...loaded, branches, reports, now, newFleetId: 'test' });
    this.decide();
  }
}

/** A Rollout that goes to cluster a first, and lets it soak for a minute. */
export const rollout = (selector) =>
  object(
    'gitmada.io/v1alpha1',
    'Rollout',
    {},
    { spec: { resourceSelectors: [selector], stages: [{ targetCluster: { clusterNames: ['a'] }, soak: '1m' }, {}] } },
  );
