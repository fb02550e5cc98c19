import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { canonicalJson } from '../../../../src/base/json.js';
import { FleetReader } from '../../../../src/fleet/fleet-reader.js';
import { decideOffline } from '../../../../src/fleet/loading.js';
import { readPlanInputs } from '../../../../src/review/plan/inputs/read-inputs.js';
import { makePlan } from '../../../../src/review/plan/plan.js';
import { worksByCluster } from '../../../../src/status/objects/work.js';
import { HubRig } from '../../../hub/rig.js';
import { overridePolicy } from '../../../review/plan-rig.js';
import { expectNoTrace, keyed, useKeys } from '../../../secrets/keys.js';
import { policy, yamlOf } from '../../../support/manifests.js';
import { everyObject } from '../../../support/secrets.js';
import { filesOf } from '../../fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from '../../programs.js';
import { configMap } from './rig.js';

const { folder } = usePrograms();
const { key, encrypt } = useKeys();

const fleetWith = (template: string, spec = {}, ...more) => ({
  'app/Chart.yaml': CHART_YAML,
  'app/templates/a.yaml': template,
  'fleet.yaml': yamlOf(
    keyed('a', key('a')),
    policy('all', [chartOf('web', {})], {}, { namespace: 'apps' }),
    chartOf('web', { path: 'app', ...spec }),
    ...more,
  ),
});

async function planFor(rig, files) {
  const dir = folder();
  for (const [path, text] of Object.entries<string>(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  }
  const inputs = await readPlanInputs(new FleetReader(rig.remote), { dir, branch: 'main', path: '.' });
  const plan = makePlan({ ...inputs, now: rig.time });
  const changes = plan.diffs.flatMap(({ lines }) => lines.filter((line) => line.startsWith('+')));
  return { plan, changes: changes.map((line) => line.slice(1).trim().replaceAll('"', '')) };
}

async function published(files) {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  const hub = rig.hub({ ageKeyFile: key('hub').file });
  await rig.forceFiles('refs/heads/main', files);
  for (let round = 0; round < 2; round++) {
    await hub.step();
    await rig.report('a');
  }
  await hub.step();
  return { rig, hub };
}

it('a plan shows only the generated fields that change, and a Job runs again only for its own', async () => {
  // An install draws the word a second time for `redrawn`, so that checksum changes once the word is looked up.
  const template = `{{ define "word" }}{{ dig "data" "word" (randAlpha 9) (lookup "v1" "ConfigMap" "apps" "login") }}{{ end }}
{{- $word := include "word" . }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {redrawn: "{{ include "word" . | sha256sum }}", steady: "{{ sha256sum $word }}"}
    spec: {containers: [{name: c, image: x}]}
${configMap('login', { word: '{{ $word }}' })}immutable: true
${configMap('web', { url: '{{ $word }}@{{ .Values.host }}', roll: '{{ randAlpha 5 }}' })}{{ range $name, $arg := dict "same" "x" "edited" .Values.host }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $name }}}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: c, image: x, args: ["{{ $word }} {{ $arg }}"]}]}
{{ end }}`;
  const files = (values) => fleetWith(template, { values: { host: 'one', ...values } });
  const { rig } = await published(files({}));
  expect((await rig.ledger()).runs.size).toBe(2);

  const { plan, changes } = await planFor(rig, files({ host: 'two' }));
  expect(changes.slice(0, 3)).toEqual([
    'roll: (generated anew)',
    'url: (generated, changed)',
    'redrawn: (generated anew)',
  ]);
  expect(changes.join()).not.toContain('steady: (generated anew)');
  expect(plan.diffs.map(({ resource }) => resource.name).filter((name) => name !== 'edited')).toEqual(['web', 'web']);
  expect(new Set(plan.risks.map(({ resource }) => resource?.name))).toEqual(new Set(['edited']));
  expect(plan.risks.map(({ reason }) => reason)).toContain('JobStarts');
  expect(plan.diagnostics).toEqual([]);
  expect(canonicalJson(plan)).not.toContain('ENC[');
});

it('a hub decrypts a values file, stores no value, and runs on without its key', async () => {
  const files = (password, values = {}) => ({
    ...fleetWith(configMap('web', { a: '{{ .Values.password }}', b: 'x{{ .Values.b }}' }), {
      valuesFiles: ['app/secrets.yaml'],
      values,
    }),
    'app/secrets.yaml': encrypt(`password: ${password}`, { args: [] }),
  });
  const first = files('wombat-41-Zq9');
  const { rig, hub } = await published(first);
  const work = async () => (await rig.work('a')).works.get('/ConfigMap/apps/web');
  const sealed = await work();
  expect(sealed.work.manifest.data.a).toBe('(sealed)');
  expectNoTrace(['wombat-41-Zq9'], { git: everyObject(rig.path), logs: JSON.stringify(rig.logs) });

  expect((await planFor(rig, files('other'))).changes).toEqual(['a: (encrypted, may change)']);
  const unrelated = { ...first, 'fleet.yaml': files('', { b: 2 })['fleet.yaml'] };
  expect((await planFor(rig, unrelated)).changes).toEqual(['b: x2']);

  await rig.forceFiles('refs/heads/main', files('wombat-41-Zq9'));
  await hub.step();
  await rig.forceFiles('refs/heads/main', files('other'));
  expect((await rig.hub().step()).diagnostics.map(({ code }) => code)).toContain('MissingAgeKey');
  expect((await work()).id).toBe(sealed.id);
});

const LOGIN = `{{ $word := randAlpha 9 }}
apiVersion: v1
kind: Secret
metadata: {name: login, labels: {sum: {{ sha1sum $word }}}}
stringData: {word: {{ $word }}, user: {{ .Values.user | default "admin" }}}`;

it('a token is valid in any field, and cannot be written anywhere else', async () => {
  const overriding = (overriders) => overridePolicy('edit', [{ overriders }], { namespace: 'apps' });
  const offline = (spec, ...more) => decideOffline(filesOf(fleetWith(LOGIN, spec, ...more)), 0);
  const annotating = (value) => overriding({ annotationsOverrider: [{ operator: 'add', value: { note: value } }] });
  const { decision, diagnostics } = await offline({}, annotating('x'));
  expect(diagnostics).toEqual([]);
  expect(canonicalJson(worksByCluster(decision!.ledger).get('a'))).toMatch(
    /"word":"\(generated\)".*"sum":"\(generated\)"/,
  );

  const token =
    decision!.ledger.bindings.get('/Secret/apps/login')!.released[0]!.work.work.manifest.metadata.labels!.sum;
  const copy = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'copy', namespace: 'apps' }, data: { token } };
  expect((await offline({}, annotating(token))).diagnostics).toMatchObject([
    { message: expect.stringMatching(/writes the placeholder/) },
  ]);
  const { diagnostics: found } = await offline({ values: { user: 'hunter2' } }, copy);
  expect(found.map(({ code }) => code).sort()).toEqual(['PlainSecret', 'StrayEncryptedValue']);
});
