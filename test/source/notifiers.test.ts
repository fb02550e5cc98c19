import { fileURLToPath } from 'node:url';
import { beforeAll, expect, it } from 'vitest';
import { formatDiagnostic } from '../../src/api/diagnostics.js';
import { tokensOf } from '../../src/api/protocol/secrets.js';
import { emptyLedger } from '../../src/decide/ledger/empty.js';
import { Selection } from '../../src/notify/events/selection.js';
import { notifierChanges } from '../../src/review/plan/notifier-changes.js';
import { Sealer } from '../../src/secrets/sealer.js';
import { readDirectory } from '../../src/source/directory.js';
import { SourceLoader } from '../../src/source/loader.js';
import { temporaryFolder } from '../git/fixtures.js';
import { sourceFiles } from '../support/in-memory-fleet.js';
import { configMap, yamlOf } from '../support/manifests.js';
import { keyring, secret } from '../support/secrets.js';
import { tool } from '../support/tools.js';
import { usePrograms } from './programs.js';

usePrograms();

const TYPE = { type: 'gitmada.io/notifier' };
const programs = {};
const keys = keyring(temporaryFolder(), programs);
const files = {};

beforeAll(async () => {
  for (const name of ['sops', 'age-keygen']) programs[name] = await tool(name);
  files.slack = keys.encrypt(secret('slack', { url: 'https://s3cret.invalid', token: 's3cret' }, TYPE));
  files.other = keys.encrypt(secret('other', { url: 'https://other.invalid' }, TYPE));
  files.app = keys.encrypt(secret('app', { url: 'https://db.invalid', token: 's3cret' }));
}, 600_000);

const notifier = (spec) =>
  `apiVersion: gitmada.io/v1alpha1\nkind: Notifier\nmetadata: { name: ops }\nspec:\n  ${spec.join('\n  ')}\n`;
const slack = (name) => notifier(['type: Slack', `secretRef: { name: ${name} }`]);
const load = (texts) =>
  new SourceLoader().load(
    sourceFiles(Object.fromEntries(Object.entries(texts).map(([name, text]) => [`${name}.yaml`, text]))),
  );
const errorsOf = async (texts) =>
  (await load(texts)).diagnostics
    .filter(({ severity }) => severity === 'error')
    .map(formatDiagnostic)
    .join('\n');

it("keeps a Notifier's Secret from every policy, even while no Notifier names it", async () => {
  const { source, diagnostics } = await load({ ...files, ops: slack('slack') });
  expect([...source.templates.keys()]).toEqual(['/Secret/default/app']);
  expect(Object.keys(source.notifiers[0].encrypted)).toEqual(['token', 'url']);
  expect(diagnostics).toMatchObject([{ file: 'other.yaml', code: 'NoEffect' }]);
});

it.each([
  [
    ['type: Slack', 'url: https://s3cret.invalid'],
    /^ops.yaml:6: error: spec.url cannot be written here.*\[InlineCredential\]$/,
  ],
  [['type: Slack', 'hubFiles: a', 'token: s3cret'], /^ops.yaml:7: error: spec.token cannot be written here/],
  [['type: Slack', 'hubFiles: https://s3cret.invalid'], /^ops.yaml:6: error: spec.hubFiles must be/],
  [['type: Slack', 'hubFiles: ../keys/s3cret'], /^ops.yaml:6: error: spec.hubFiles must be/],
  [['type: Slack'], /Add secretRef or hubFiles/],
  [['type: slack', 'hubFiles: a'], /Did you mean "Slack"/],
  [['type: Slack', 'hubFiles: a', 'secretRef: { name: slack }'], /cannot be combined/],
  [['type: Slack', 'hubFiles: a', 'events: [WorkloadRecovered]'], /only after WorkloadFailed/],
  [['type: Alertmanager', 'hubFiles: a', 'events: [CommitLive]'], /cannot be an alert/],
  [['type: Slack', 'secretRef: { name: slak }'], /not in the source. Did you mean "slack"/],
  [['type: Slack', 'secretRef: { name: app }'], /an ordinary Secret .* Add "type: gitmada.io\/notifier" at app.yaml:1/],
  [['type: Webhook', 'secretRef: { name: slack }'], /has no key "signing-key"/],
])('refuses %j', async (spec, expected) => {
  const errors = await errorsOf({ ...files, ops: notifier(spec) });
  expect(errors).toMatch(expected);
  expect(errors).not.toContain('s3cret');
});

it('refuses a Secret that is not encrypted, which the ledger would copy', async () => {
  const errors = await errorsOf({
    plain: yamlOf(secret('plain', { url: 'https://s3cret.invalid' }, TYPE)),
    ops: slack('plain'),
  });
  expect(errors).toMatch(/^plain.yaml:1: error: Secret plain is for a Notifier, and is not fully encrypted[^\n]*$/);
  expect(errors).not.toContain('s3cret');
});

it("refuses a Secret that is put together from an application's values, or from two Notifiers'", async () => {
  const { source } = await load({ ...files, ops: slack('slack') });
  const [ours, app] = [
    source.notifiers[0].encrypted,
    Object.fromEntries(tokensOf(source.templates.get('/Secret/default/app').variants[0].manifest)),
  ];
  const other = (await load({ ...files, ops: slack('other') })).source.notifiers[0].encrypted;
  for (const values of [app, { ...other, token: app.token }, { ...other, token: ours.token }, { url: ours.token }])
    expect(await errorsOf({ ...files, mixed: yamlOf(secret('mixed', values, TYPE)), ops: slack('mixed') })).toContain(
      'were not encrypted for it',
    );
});

it("refuses a kustomization that would send a Notifier's Secret to a cluster", async () => {
  const built = (patches) => ({
    'app/slack': files.slack,
    'app/kustomization': JSON.stringify({ resources: ['slack.yaml'], patches }),
  });
  expect(await errorsOf({ ...built([]), ops: slack('slack') })).toBe('');
  const patch = JSON.stringify([{ op: 'replace', path: '/type', value: 'Opaque' }]);
  expect(await errorsOf(built([{ target: { kind: 'Secret' }, patch }]))).toMatch(
    /Secret default\/slack holds a value of a Notifier's Secret/,
  );
});

it("seals no value of a Notifier's Secret, whatever put its placeholder in a Work", async () => {
  const { source } = await load({ ...files, ops: slack('slack') });
  const { url } = source.notifiers[0].encrypted;
  const manifest = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'copy' }, data: { url: btoa(url) } };
  const opener = { open: async () => ({ values: new Map([[url, btoa('s3cret')]]) }) };
  const request = { secret: '/Secret/default/copy', work: { work: { manifest } }, recipients: {} };
  expect(await new Sealer([source], opener, new Map()).seal(request)).toBe('CiphertextGone');
});

it('selects by a Chart all that Helm renders for it, in any namespace', async () => {
  const selectors = [
    'resourceSelectors: [{ apiVersion: gitmada.io/v1alpha1, kind: Chart, name: gateway }]',
    'namespaces: [helm]',
  ];
  const own = sourceFiles({
    'other.yaml': yamlOf(configMap('other')),
    'ops.yaml': selectors
      .map((each, index) => notifier(['type: Slack', 'hubFiles: a', each]).replace('ops', `ops${index}`))
      .join('---\n'),
  });
  const example = await readDirectory(fileURLToPath(new URL('../../examples/helm', import.meta.url)));
  const { source } = await new SourceLoader().load([...example, ...own]);
  const keys = [...source.templates.keys()];
  expect(keys.join()).toMatch(/Role\/kube-system\//);
  const unselected = (each) => keys.filter((key) => !new Selection(each, source, emptyLedger('f')).hasResource(key));
  expect(source.notifiers.map(unselected)).toEqual(Array(2).fill(['/ConfigMap/default/other']));
});

it('has plan name a Notifier that is added, changed or removed', async () => {
  const [first, second] = await Promise.all(
    ['slack', 'other'].map(async (name) => (await load({ ...files, ops: slack(name) })).source.notifiers),
  );
  const reasons = (before, after) => notifierChanges(before, after).map(({ reason }) => reason);
  expect([reasons([], first), reasons(first, first), reasons(first, second), reasons(first, [])]).toEqual([
    ['NotifierAdded'],
    [],
    ['NotifierChanged'],
    ['NotifierRemoved'],
  ]);
});
