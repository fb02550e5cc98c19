import { readFileSync, readdirSync } from 'node:fs';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { jsonSchemas, sourceSchema } from '../../../src/api/source/json-schema.js';
import { schemaFiles } from '../../../src/cli/commands/schema.js';
import { run } from '../../cli/run.js';
import { cluster, configMap, policy } from '../../support/manifests.js';

const validate = new Ajv({ allowUnionTypes: true, validateFormats: false }).compile(sourceSchema());
const errorsOf = (object) => (validate(JSON.parse(JSON.stringify(object))) ? [] : validate.errors);

test('the published schemas are current', () => {
  const published = readdirSync('docs/schemas').map((name) => [name, readFileSync(`docs/schemas/${name}`, 'utf8')]);
  const [files, onDisk] = [schemaFiles(), new Map(published)];
  const stale = [...new Set([...files.keys(), ...onDisk.keys()])].filter(
    (name) => files.get(name) !== onDisk.get(name),
  );
  expect(stale, 'Run "npm run docs"').toEqual([]);
});

test('every example passes, and fails with a misspelt field', () => {
  const kinds = jsonSchemas();
  const objects = readdirSync('examples', { recursive: true })
    .filter((path) => path.endsWith('.yaml') && !/(^|\/)templates\//.test(path))
    .flatMap((path) => parseAllDocuments(readFileSync(`examples/${path}`, 'utf8')).map((document) => document.toJS()))
    .filter((object) => kinds.has(object?.kind));
  expect(objects.length).toBeGreaterThan(30);
  for (const object of objects) {
    expect(errorsOf(object), object.metadata.name).toEqual([]);
    expect(errorsOf({ ...object, spec: { ...object.spec, mispelt: 1 } })[0].params).toEqual({
      additionalProperty: 'mispelt',
    });
  }
});

test('deep fields, choices and required fields are checked, and other kinds are let be', () => {
  expect(errorsOf(policy('p', undefined, { clusterAffinity: { clusterName: ['a'] } }))[0].instancePath).toBe(
    '/spec/placement/clusterAffinity',
  );
  expect(errorsOf(policy('p', undefined, { replicaScheduling: { replicaSchedulingType: 'Split' } }))[0].keyword).toBe(
    'enum',
  );
  expect(errorsOf({ ...policy('p'), spec: undefined })[0].keyword).toBe('required');
  expect(errorsOf(cluster('a', { status: { resourceSummary: { allocatable: { cpu: 4, memory: '1Gi' } } } }))).toEqual(
    [],
  );
  expect(errorsOf(configMap('app'))).toEqual([]);
});

test('the command prints one kind', async () => {
  expect(JSON.parse((await run('schema', 'fleet')).stdout).title).toBe('Fleet');
  expect((await run('schema', 'Flet')).stderr).toContain('Did you mean "Fleet"?');
});
