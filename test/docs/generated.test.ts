import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { jsonSchemas } from '../../src/api/source/json-schema.js';
import { generatedFiles } from './generate/files.js';
import { fieldsOf } from './generate/kinds.js';

test('the generated files are current', async () => {
  const stale = [...(await generatedFiles())].filter(
    ([path, text]) => !existsSync(path) || readFileSync(path, 'utf8') !== text,
  );
  expect(
    stale.map(([path]) => path),
    'Run "npm run docs"',
  ).toEqual([]);
});

test.each([...jsonSchemas()])('%s and each of its fields has a description', (_, schema) => {
  const fields = [{ path: 'the kind itself', schema }, ...fieldsOf(schema)];
  expect(fields.map(({ path }) => path)).toContain('metadata.name');
  const missing = fields.filter((field) => !field.schema.description).map(({ path }) => path);
  expect(missing, 'Add .describe() in src/api/source/schemas').toEqual([]);
});
