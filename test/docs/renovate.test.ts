import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseYamlDocuments } from '../../src/base/yaml/index.js';
import { PAGES, codeBlocksOf, filesUnder } from './pages.js';

const read = (path: string) => readFileSync(path, 'utf8');
const config = JSON.parse(
  codeBlocksOf(read('docs/guides/renovate.md')).find(({ language }) => language === 'json')!.text,
);
const [charts] = config.customManagers;
const reads = (manager, path: string) =>
  manager.managerFilePatterns.some((pattern) => new RegExp(pattern.slice(1, -1)).test(path));

test("Renovate reads every example's file that has an image or a Chart", () => {
  const having = (pattern: RegExp) =>
    filesUnder('examples', /\.(ya?ml|json)$/).filter((path) => pattern.test(read(path)));
  const [images, releases] = [having(/^ +image: /m), having(/^kind: Chart$/m)];
  expect(Math.min(images.length, releases.length)).toBeGreaterThan(0);
  expect(images.filter((path) => !reads(config.kubernetes, path))).toEqual([]);
  expect(releases.filter((path) => !reads(charts, path) || !reads(config['helm-values'], path))).toEqual([]);
});

test('exactly one query selects each Chart of the guides, and names the fields that hold its versions', () => {
  const specs = PAGES.flatMap((page) => codeBlocksOf(read(page)))
    .filter(({ language }) => language === 'yaml')
    .flatMap(({ text }) => parseYamlDocuments(text).documents.map(({ value }): any => value))
    .filter((object) => object.kind === 'Chart' && object.spec.repository);
  expect(specs.some(({ spec }) => spec.valuesByCluster?.some(({ version }) => version))).toBe(true);
  for (const { apiVersion, spec } of specs) {
    const queries = charts.matchStrings.filter(
      (query: string) =>
        query.includes(`apiVersion='${apiVersion}'`) &&
        new RegExp(/\$match\(repository, \/(.*?)\//.exec(query)![1]!).test(spec.repository),
    );
    expect(queries).toHaveLength(1);
    const fields = /; \[(.*?)\]/.exec(queries[0])![1]!.split(', ');
    const found = fields.flatMap((field) =>
      field.split('.').reduce((values, key) => values.flatMap((value) => value[key] ?? []), [spec]),
    );
    expect(found).toEqual([spec, ...(spec.valuesByCluster ?? [])].flatMap(({ version }) => version ?? []));
  }
});
