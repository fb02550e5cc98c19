import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { run } from '../../cli/run.js';
import { git, temporaryFolder } from '../../git/fixtures.js';
import { ChartFleet, configMapOf, statusOf } from '../../hub/charts/fleet.js';
import { usePrograms } from '../../source/programs.js';

const programs = usePrograms();
const scratch = temporaryFolder();

it('plans a CRLF checkout as git commits it, and says what it could not see', async () => {
  const path = process.env.PATH;
  const looksFor = (kind, name) => `{{ $_ := lookup "v1" "${kind}" "apps" "${name}" }}`;
  const template = [
    configMapOf('app', '{{ .Release.IsUpgrade }} {{ .Capabilities.KubeVersion.Minor }}'),
    `${looksFor('ConfigMap', 'app')}{{ if .Values.existing }}${looksFor('Secret', 'app')}{{ end }}`,
  ].join('');
  const fleet = await ChartFleet.start(programs, { a: statusOf(30), b: undefined }, template);
  process.env.PATH += `:${path}`;
  await fleet.release({ existing: false });
  expect(fleet.diagnostics).toEqual([]);

  const dir = mkdtempSync(join(scratch, 'clone-'));
  await git(dir, 'clone', '--config=core.autocrlf=true', '--branch=main', `file://${fleet.rig.path}`, '.');
  const plan = async () => JSON.parse((await run('plan', dir, '-o', 'json')).stdout);
  const source = readFileSync(join(dir, 'all.yaml'), 'utf8');
  expect(source).toContain('\r\n');
  expect(await plan()).toMatchObject({ changed: false });

  writeFileSync(join(dir, 'all.yaml'), source.replace('existing: false', 'existing: true'));
  const { diagnostics } = await plan();
  expect(diagnostics).toMatchObject([
    { code: 'LookupNotFound', message: expect.stringContaining('looks up Secret apps/app, and') },
  ]);

  writeFileSync(join(dir, 'app/templates/all.yaml'), template + configMapOf('more', 'x'));
  expect((await plan()).unevaluated).toContainEqual(
    expect.objectContaining({ reason: 'NotRendered', clusters: ['b'] }),
  );
});
