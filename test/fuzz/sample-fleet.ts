import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { recipientOf } from '../../src/crypto/age.js';
import { generateSigningKey, parseSigningKey } from '../../src/crypto/ssh-keys.js';
import { signPayload } from '../../src/crypto/ssh-signature.js';
import { loadSource } from '../../src/fleet/loading.js';
import { writeFiles } from '../../src/git/trees.js';
import { planPublication } from '../../src/hub/publish/plan.js';
import { HubAgeKeys } from '../../src/secrets/keys.js';
import { Sealing } from '../../src/secrets/sealing.js';
import { writeHeartbeat } from '../../src/state/heartbeat.js';
import { writeLedger } from '../../src/state/ledger-branch.js';
import { writeReportTree, writeStatusCommit } from '../../src/state/status-branch.js';
import { signingStore } from '../../src/state/trust.js';
import { rollout, scaler, stage } from '../decide/features/rollouts/rollout-fleet.js';
import { cronJob } from '../support/cron-jobs.js';
import { sourceFiles } from '../support/in-memory-fleet.js';
import * as make from '../support/manifests.js';
import { OutageFleet, orderedAffinities, rebalancer, tolerating } from '../support/outage-fleet.js';
import { tool } from '../support/tools.js';

const STATUS = {
  kubernetesVersion: 'v1.34.0',
  conditions: [{ type: 'Ready', status: 'True', reason: 'ClusterReady' }],
  nodeSummary: { totalNum: 2, readyNum: 2 },
  resourceSummary: { allocatable: { cpu: '8', pods: '100' }, allocated: { cpu: '500m', pods: '3' } },
  apiEnablements: Object.entries({
    v1: ['ConfigMap', 'Namespace', 'Secret'],
    'apps/v1': ['Deployment'],
    'batch/v1': ['CronJob', 'Job'],
  }).map(([groupVersion, kinds]) => ({
    groupVersion,
    resources: kinds.map((kind) => ({ kind, name: `${kind.toLowerCase()}s` })),
  })),
};

const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db' }, stringData: { password: 'sample' } };
const rule = {
  apiVersion: 'config.karmada.io/v1alpha1',
  kind: 'ResourceInterpreterCustomization',
  metadata: { name: 'widgets' },
  spec: {
    target: { apiVersion: 'example.com/v1', kind: 'Widget' },
    customizations: { healthInterpretation: { luaScript: 'function InterpretHealth(w) return true end' } },
  },
};

/** An age key in `dir`, and a Secret that the real sops encrypted to it. */
export async function sampleSecret(dir) {
  const [sops, keygen] = [await tool('sops'), await tool('age-keygen')];
  const keyText = execFileSync(keygen, { stdio: 'pipe' }).toString();
  const identity = keyText.trim().split('\n').at(-1);
  const [keyFile, recipient] = [join(dir, 'age.key'), await recipientOf(identity)];
  writeFileSync(keyFile, keyText);
  const encrypt = (name, text, ...flags) => {
    writeFileSync(join(dir, name), text);
    const args = ['--encrypt', '--age', recipient, '--encrypted-regex', '^(data|stringData)$', ...flags, name];
    return execFileSync(sops, args, { cwd: dir, env: { HOME: dir } }).toString();
  };
  return { keyFile, keyText, identity, recipient, encrypt, encrypted: encrypt('secret.yaml', make.yamlOf(secret)) };
}

/** Pins each source by its real tree, as a hub does. */
class SampleFleet extends OutageFleet {
  async commit(...objects) {
    this.files = { 'all.yaml': make.yamlOf(...objects), 'secret.yaml': this.encrypted };
    const { usable, diagnostics } = await loadSource(sourceFiles(this.files));
    if (!usable) throw new Error(diagnostics.map(({ message }) => message).join('\n'));
    const blobs = Object.entries(this.files).map(([path, text]) => [path, this.store.writeBlob(text)]);
    const tree = writeFiles(this.store, new Map(blobs));
    const author = { name: 'Sample', email: 'sample@example.com' };
    this.pin = { tree, commit: this.store.writeCommit({ tree, parents: [], message: 'Edit\n', author, time: 0 }) };
    this.pastSources.set(tree, usable.source);
    this.loaded = usable;
    return this.decide();
  }
}

/**
 * A small fleet whose state has every feature in progress: a rollout, a failover, a divided Job, a fired CronJob, a
 * scaler, a held deletion, a sealed Secret and a cluster that left. Every commit is signed.
 */
export async function sampleFleet({ keyFile, recipient, encrypted }) {
  const { privateText, publicKey } = generateSigningKey('sample');
  const key = parseSigningKey(privateText);
  const store = signingStore({ signing: () => key });
  const fleet = Object.assign(new SampleFleet(), { store, encrypted });
  const keyed = { annotations: { 'gitmada.io/age-recipients': recipient, 'gitmada.io/agent-keys': publicKey } };
  fleet.clusters = { a: keyed, b: {}, c: {}, d: {} };
  await fleet.setResources();
  for (const name of 'abcd') fleet.report(name, { status: STATUS });

  const volumes = [{ name: 'settings', configMap: { name: 'settings' } }];
  const web = (tag) => make.deployment('web', 4, { image: `web:${tag}`, requests: { cpu: '100m' }, volumes });
  const [api, batch] = [make.deployment('api', 1), make.job('batch', { completions: 4, parallelism: 2 })];
  const pair = { ...make.on('a', 'b'), ...make.divided() };
  const fixed = [
    [api, batch, cronJob('tick'), make.configMap('settings'), rule],
    make.policy('pair', [web(1), batch, cronJob('tick')], pair, { propagateDeps: true }),
    make.policy('standby', [api], { ...orderedAffinities('c', 'b'), ...tolerating(10) }),
    make.policy('secret', [secret], make.on('a')),
    rollout([stage('canary', ['a']), stage('rest')], { resourceSelectors: [make.selectorOf(web(1))] }),
    scaler([{ name: 'up', schedule: '* * * * *', targetReplicas: 6 }]),
    rebalancer('once', api),
  ];
  await fleet.setResources(fixed, web(1), make.namespace('old'));
  for (let round = 0; round < 4; round++) fleet.reportHealthy(...'abcd');
  fleet.reportShares('a', 'batch', 'Complete', {
    startTime: '2030-01-01T00:00:01Z',
    completionTime: '2030-01-01T00:00:09Z',
  });
  fleet.reportShares('b', 'batch', 'Claimed');
  fleet.stopHeartbeats('c');
  fleet.advanceSeconds(70);
  fleet.report('a');
  delete fleet.clusters.d;
  await fleet.setResources(fixed, web(2));
  fleet.report('a', {
    about: ({ manifest, share }) => ({
      share: fleet.shareReports.get(`a ${share?.id}`),
      ...(manifest.kind === 'Deployment' && { health: 'Unhealthy', status: { replicas: 3, readyReplicas: 1 } }),
      ...(manifest.kind === 'ConfigMap' && { applied: false, reason: 'Conflict', message: 'It is not ours.' }),
    }),
    deletions: [
      { key: '/ConfigMap/default/gone', reason: 'Terminating', finalizers: ['a/b'], since: '2030-01-01T00:00:30Z' },
    ],
  });

  const { now, pastSources, loaded, reports } = fleet;
  const keys = await HubAgeKeys.read(keyFile);
  const decided = { ledger: fleet.ledger, diagnostics: [] };
  const { ledger } = await new Sealing(undefined).seal(
    decided,
    { ...loaded, ...decided, pastSources },
    keys,
    () => decided,
  );
  fleet.ledger = ledger;
  const ledgerCommit = writeLedger(store, ledger, { previous: undefined, now });
  const updates = planPublication(store, { ledger, ledgerCommit, tips: new Map(), refs: new Map(), reports, now });
  const tree = writeReportTree(store, reports.get('a'));
  const commits = {
    ledger: ledgerCommit,
    work: updates.find(({ ref }) => ref.endsWith('/a')).to,
    status: writeStatusCommit(store, { tree, cluster: 'a', previous: undefined, now }),
    heartbeat: writeHeartbeat(store, 'a', now),
  };
  return { fleet, store, commits, publicKey, sign: (payload) => signPayload(payload, key) };
}
