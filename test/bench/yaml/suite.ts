import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { parse } from 'yaml';
import { parseYaml, stringifyYaml } from '../../../src/base/yaml/index.js';
import { builtScript } from '../../../src/sandbox/built-script.js';
import { deployment } from '../../support/manifests.js';
import type { Row, Setting } from '../results.js';

export function measure(setting: Setting): Row[] {
  return [speedRow(setting), ...longStringRows(setting)];
}

const workOf = (manifest) => ({ kind: 'Work', metadata: { name: 'w' }, spec: { workload: { manifests: [manifest] } } });

function speedRow({ runs, scale }: Setting): Row {
  const works = Array.from({ length: Math.ceil(2000 * scale) }, (_, at) => workOf(deployment(`web-${at}`)));
  const texts = works.map((work) => stringifyYaml(work));
  const series = (name, read) => ({
    name,
    unit: 's' as const,
    values: Array.from({ length: runs }, () => {
      const start = process.cpuUsage();
      const values = texts.map((text) => read(text));
      const { user, system } = process.cpuUsage(start);
      assert.equal(stringifyYaml(values), stringifyYaml(works));
      return (user + system) / 1e6;
    }),
  });
  const work = `CPU time to read ${texts.length} Works`;
  return { work, ours: series('gitmada', parseYaml), peer: series('yaml', parse) };
}

/** Minified JSON of about 900 KB, against as many letters, which need neither quotes nor escapes. */
function longStringRows({ runs, dir }: Setting): Row[] {
  const json = JSON.stringify(Array.from({ length: 36_000 }, (_, id) => ({ id, say: "it's" })));
  const letters = 'x'.repeat(json.length);
  const configMap = (value) => ({ data: { key: value }, kind: 'ConfigMap' });
  const manifest = (scalar, anchor = '') => `data:${anchor}\n  key: ${scalar}\nkind: ConfigMap\n`;
  const [double, single] = [JSON.stringify(json), `'${json.replaceAll("'", "''")}'`];
  const cases = [
    ['double-quoted, in a manifest', 'manifest', manifest(double), manifest(letters)],
    ['single-quoted, in a manifest', 'manifest', manifest(single), manifest(letters)],
    ['double-quoted and folded', 'manifest', manifest(double.replaceAll('0,', '0,\\\n    ')), manifest(letters)],
    ['beside an anchor', 'manifest', manifest(double, ' &data'), manifest(letters)],
    ['when a line number is needed', 'line', manifest(double), manifest(letters)],
    ['in a stored Work', 'work', ...[json, letters].map((value) => stringifyYaml(workOf(configMap(value))))],
    ['written as a Work', 'write', ...[json, letters].map((value) => JSON.stringify(workOf(configMap(value))))],
  ];
  const script = fileURLToPath(new URL('long-string.js', import.meta.url));
  const module = pathToFileURL(builtScript('base/yaml/index.js')).href;
  const series = (name, action, text) => {
    const file = join(dir, 'document');
    writeFileSync(file, text);
    const peak = () => Number(execFileSync(process.execPath, [script, module, file, action], { encoding: 'utf8' }));
    return { name, unit: 'MB' as const, values: Array.from({ length: runs }, peak) };
  };
  return cases.map(([where, action, quoted, unquoted]) => ({
    work: `Peak memory for 50 strings of 900 KB, ${where}`,
    ours: series('gitmada', action, quoted),
    peer: series('unquoted', action, unquoted),
    atMost: 2,
  }));
}
