import { expect, test } from 'vitest';
import { unseal } from '../../../src/agent/apply/unseal.js';
import { ChartFleet, configMapOf, statusOf, when } from '../../hub/charts/fleet.js';
import { usePrograms } from '../../source/programs.js';
import { keyed, useKeys } from '../keys.js';

const programs = usePrograms();
const { key } = useKeys();

const secret = (name, annotation) =>
  `---\napiVersion: v1\nkind: Secret\nmetadata: {name: ${name}, annotations: {${annotation}}}\nstringData: {password: {{ randAlphaNum 20 }} }\n`;
const ifAbsent = (name, annotation) =>
  when(`not (lookup "v1" "Secret" .Release.Namespace "${name}")`, secret(name, annotation));
const [KEEP, EVERY_TIME] = ['helm.sh/resource-policy: keep', 'helm.sh/hook: "pre-install,pre-upgrade"'];

/** The ways in which charts generate a password only once. Real Helm keeps all but `renewed`. */
const TEMPLATE = [
  secret('install-hook', 'helm.sh/hook: pre-install'),
  secret('renewed', EVERY_TIME),
  when('.Release.IsInstall', secret('if-install', 'helm.sh/hook: pre-install')),
  ifAbsent('if-absent', EVERY_TIME),
  when('not .Values.off', ifAbsent('kept', KEEP)),
  configMapOf('app', '{{ .Values.version }}'),
].join('');

async function passwordsIn(fleet) {
  const secrets = (await fleet.manifests('a')).filter(({ kind }) => kind === 'Secret');
  const opened = await Promise.all(secrets.map((each) => unseal(each, key('a').file)));
  return Object.fromEntries(opened.map(({ metadata, data }) => [metadata.name, atob(data.password)]));
}

test('a password that only an install generates stays through upgrades and a recovery', async () => {
  const fleet = await ChartFleet.start(programs, { a: statusOf(30) }, TEMPLATE);
  Object.assign(fleet, { clusterOf: (name) => keyed(name, key(name)), hubOptions: { ageKeyFile: key('hub').file } });
  await fleet.restart().release({ version: 1 });
  const { renewed, ...once } = await passwordsIn(fleet);
  expect(Object.keys(once)).toHaveLength(4);

  await fleet.release({ version: 2 });
  const upgraded = await passwordsIn(fleet);
  expect(upgraded).toEqual({ ...once, renewed: expect.not.stringContaining(renewed) });

  await fleet.recover();
  expect([await passwordsIn(fleet), await fleet.waits()]).toEqual([upgraded, []]);

  // What the values switch off leaves the release.
  await fleet.release({ version: 3, off: true });
  expect(await passwordsIn(fleet)).toEqual({ ...once, kept: undefined, renewed: expect.any(String) });
});
