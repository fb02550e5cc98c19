import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { checkSchema } from '../../src/api/source/schemas/check.js';
import { findOwnKind } from '../../src/api/source/schemas/own-kinds.js';
import { PAGES, codeBlocksOf, filesUnder, proseOf } from './pages.js';

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const resolves = (path, anchor) => existsSync(path) && (!anchor || anchorsOf(path).includes(anchor));

const linksOf = (page) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    page,
    path: path ? join(dirname(page), path) : page,
    anchor,
  }));

test('every relative link and anchor resolves', () => {
  const links = PAGES.flatMap(linksOf);
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(({ path, anchor }) => !resolves(path, anchor))).toEqual([]);
});

test('the README links to every page under docs/', () => {
  const linked = linksOf('README.md').map(({ path }) => path);
  expect(filesUnder('docs', /\.md$/).filter((page) => !linked.includes(page))).toEqual([]);
});

test('every page that code, charts and examples name exists', () => {
  const files = ['src', 'charts', 'examples', 'test', '.config'].flatMap((folder) =>
    filesUnder(folder, /\.(ts|js|yaml|tpl)$/),
  );
  const mentions = files.flatMap((file) =>
    [...readFileSync(file, 'utf8').matchAll(/(?<![\w/'])(docs\/[\w/-]+\.md)(?:#([\w-]+))?/g)].map(
      ([, path, anchor]) => ({ file, path, anchor }),
    ),
  );
  expect(mentions.length).toBeGreaterThan(0);
  expect(mentions.filter(({ path, anchor }) => !resolves(path, anchor))).toEqual([]);
});

test('every file and folder that a page names exists', () => {
  const mentions = PAGES.filter((page) => page !== 'CHANGELOG.md').flatMap((page) =>
    [...proseOf(page).matchAll(/`((?:src|test|\.config)\/[\w./-]+)`/g)].map(([, path]) => ({ page, path })),
  );
  expect(mentions.length).toBeGreaterThan(0);
  expect(mentions.filter(({ path }) => !existsSync(path))).toEqual([]);
});

test('every YAML example parses, and those of our kinds pass their schema', () => {
  const examples = PAGES.flatMap((page) =>
    codeBlocksOf(readFileSync(page, 'utf8'))
      .filter(({ language }) => language === 'yaml')
      .flatMap(({ text }) => [...parseAllDocuments(text)].map((document) => ({ page, document }))),
  );
  let checked = 0;
  for (const { page, document } of examples) {
    expect(document.errors, page).toEqual([]);
    const object = document.toJS();
    const kind = object?.apiVersion && findOwnKind(object.apiVersion, object.kind);
    if (!kind) continue;
    expect(kind, page).toHaveProperty('schema');
    expect(checkSchema(kind.schema, object).problems, page).toEqual([]);
    checked++;
  }
  expect(checked).toBeGreaterThan(10);
});
