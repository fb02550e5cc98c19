import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { unseal } from '../../../src/agent/apply/unseal.js';
import { Workspace } from '../../../src/source/build/workspace.js';
import { ChartFleet, configMapOf, jobOf, statusOf, when } from '../../hub/charts/fleet.js';
import { git } from '../../git/fixtures.js';
import { usePrograms } from '../../source/programs.js';
import { gitmada } from '../../support/gitmada.js';
import { configMap, on } from '../../support/manifests.js';
import { everyObject } from '../../support/secrets.js';
import { expectNoTrace, keyed, useKeys } from '../keys.js';

const programs = usePrograms();
const { key, encrypt, write } = useKeys();
const { PATH } = process.env;
const API_KEY = 'an-encrypted-api-key-0123456789';

const SECRET = `
{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
{{- if and .Release.IsUpgrade (not $old) }}{{ fail "An upgrade needs the password" }}{{ end }}
{{- $password := dig "data" "password" (randAlphaNum 24 | b64enc) $old | b64dec }}
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: {{ quote $password }}, user: admin}`;

/** It looks up the password, and generates the cookie anew in each render. */
const GENERATING = `${SECRET}
${configMapOf('cookie', '{{ .Values.version }} {{ randAlphaNum 24 }}')}
${configMapOf('api', 'key={{ .Values.apiKey }}')}
${jobOf('migrate', 'migrate', 'pre-install,pre-upgrade').replace('name: c,', 'name: c, args: [{{ quote $password }}],')}`;

async function start(template, names = ['a', 'b']) {
  const fleet = await ChartFleet.start(
    programs,
    Object.fromEntries(names.map((name) => [name, statusOf(30)])),
    template,
  );
  // These tests also need git.
  vi.stubEnv('PATH', fleet.watched.env.PATH + delimiter + PATH);
  Object.assign(fleet, { clusterOf: (name) => keyed(name, key(name)), hubOptions: { ageKeyFile: key('hub').file } });
  return fleet.restart();
}

const withValuesFile = (to = 'hub') => ({
  spec: { valuesFiles: ['secret.yaml'] },
  files: { 'secret.yaml': encrypt(`apiKey: ${API_KEY}\n`, { args: [], to: [to] }) },
});

/** By object, as the cluster's agent opens them. */
async function valuesOn(fleet, name) {
  const opened = await Promise.all((await fleet.manifests(name)).map((each) => unseal(each, key(name).file)));
  const valueOf = ({ data, spec }) => spec?.template.spec.containers[0].args[0] ?? data.it ?? atob(data.password);
  const own = opened.filter(({ metadata }) => !metadata.name.startsWith('gitmada.'));
  return Object.fromEntries(own.map((each) => [each.metadata.name.split('-')[0], valueOf(each)]));
}

test('a chart keeps its values through an upgrade, a new key and a recovery, and shows them nowhere', async () => {
  const fleet = await start(GENERATING, ['a']);
  const source = withValuesFile();
  expect(await fleet.release({ version: 1 }, source)).toEqual(['a migrate']);
  const first = await valuesOn(fleet, 'a');
  const cookie = (version) => expect.stringMatching(`^${version} \\w{24}$`);
  expect(first).toEqual({
    db: expect.stringMatching(/^\w{24}$/),
    migrate: first.db,
    cookie: cookie(1),
    api: `key=${API_KEY}`,
  });

  fleet.runs();
  await fleet.restart().release({ version: 1 }, { ...source, more: [configMap('unrelated')] });
  expect(fleet.runs()).toBe(0);

  expect(await fleet.release({ version: 2 }, source)).toEqual(['a migrate']);
  const second = await valuesOn(fleet, 'a');
  expect(second).toEqual({ ...first, cookie: cookie(2) });
  expect(second.cookie.slice(2)).not.toBe(first.cookie.slice(2));

  fleet.hubOptions = { ageKeyFile: write('both.key', key('new').text + key('hub').text) };
  await fleet.restart().release({ version: 2 }, withValuesFile('new'));
  fleet.hubOptions = { ageKeyFile: key('new').file };
  expect(await fleet.recover()).toEqual([]);
  expect([await valuesOn(fleet, 'a'), await fleet.waits()]).toEqual([second, []]);

  const dir = programs.folder();
  await git(dir, 'clone', '-q', '-b', 'main', fleet.rig.path, '.');
  writeFileSync(join(dir, 'app/templates/all.yaml'), GENERATING.replace('user: admin', 'user: root'));
  const plan = await gitmada(['plan', dir, '--repo', fleet.rig.path]);
  expect(plan.stdout).toContain('Secret apps/db');
  const values = [first, second].flatMap(({ db, cookie }) => [db, cookie.slice(2)]);
  expectNoTrace([API_KEY, ...values], {
    git: everyObject(fleet.rig.path),
    logs: JSON.stringify(fleet.rig.logs),
    plan: plan.stdout + plan.stderr,
  });
  expect(await fleet.rig.git('log', '-p', '--branches=gitmada/work')).not.toMatch(/ENC\[|RU5DW2/);
});

test("a rotation of the hub's key runs no Job and no hook again", async () => {
  const withKey = (job) =>
    job.replace(
      'name: c,',
      'name: c, resources: {requests: {cpu: {{ len .Values.apiKey }} }}, args: [{{ quote .Values.apiKey }}],',
    );
  const upgradeHook = when('.Release.IsUpgrade', jobOf('migrate', 'migrate', 'pre-upgrade'));
  const template = configMapOf('app', '{{ .Values.version }}') + withKey(jobOf('seed', 'seed')) + upgradeHook;
  const fleet = await start(template, ['a']);
  const [old, rotated] = [withValuesFile(), withValuesFile('new')];
  expect(await fleet.release({ version: 1 }, old)).toEqual(['a seed']);
  expect(JSON.stringify(await fleet.manifests('a'))).toContain('"cpu":"(sealed)"');

  fleet.hubOptions = { ageKeyFile: write('both.key', key('new').text + key('hub').text) };
  expect(await fleet.restart().release({ version: 1 }, rotated)).toEqual([]);
  fleet.hubOptions = { ageKeyFile: key('new').file };
  expect(await fleet.restart().release({ version: 2 }, rotated)).toEqual(['a migrate']);
  expect([await fleet.recover(), await fleet.waits()]).toEqual([[], []]);
});

test('a render that fails with real values holds the Chart, and does not say why', async () => {
  const check = `{{ if eq $password (toString .Values.bad) }}{{ fail (printf "Refused %s" (upper $password)) }}{{ end }}`;
  const fleet = await start(`${SECRET}\n${check}`, ['a']);
  await fleet.release();
  const { db } = await valuesOn(fleet, 'a');
  await fleet.release({ bad: db });
  expect(await fleet.waits()).toEqual(['ValuesFailed on a']);
  expect(fleet.diagnostics.find(({ code }) => code === 'HelmFailed').message).toMatch(/at templates\/all.yaml:\d+/);
  expectNoTrace([db.toUpperCase()], { git: everyObject(fleet.rig.path), logs: JSON.stringify(fleet.rig.logs) });
});

test('a chart that generates nothing is rendered once for all its clusters', async () => {
  const fleet = await start(configMapOf('api', 'key={{ .Values.apiKey }}'));
  const source = withValuesFile();
  await fleet.release({}, { ...source, placement: { clusterAffinity: { clusterNames: ['none'] } } });
  fleet.runs();
  await fleet.release({}, source);
  expect([fleet.runs(), await valuesOn(fleet, 'b')]).toEqual([1, { api: `key=${API_KEY}` }]);
});

test('a delete hook gets its values although the Chart has left the source', async () => {
  const hook = jobOf('backup', 'backup', 'post-delete').replace('name: c,', 'name: c, args: [{{ randAlphaNum 24 }}],');
  const fleet = await start(configMapOf('app', 'on') + hook, ['a']);
  await fleet.release();
  await fleet.rig.commit(fleet.clusters.map(fleet.clusterOf));
  expect(await fleet.settle()).toEqual(['a backup']);
  expect((await fleet.rig.ledger()).chartValues).toBeUndefined();
});

test('a release moves to another cluster while slow builds fill the queue', async () => {
  const fleet = await start(configMapOf('cookie', '{{ randAlphaNum 24 }}'));
  await fleet.release({}, { placement: on('a') });
  const slow = new Promise<void>((end) => onTestFinished(() => end()));
  for (let build = 0; build < 10; build++) void Workspace.use({} as any, () => slow);
  await fleet.release({}, { placement: on('b') });
  expect((await valuesOn(fleet, 'b')).cookie).toHaveLength(24);
});
