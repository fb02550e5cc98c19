import { readFileSync, readdirSync } from 'node:fs';

export const filesUnder = (folder: string, pattern: RegExp): string[] =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((path) => `${folder}/${path}`)
    .filter((path) => pattern.test(path));

export const PAGES = [
  ...readdirSync('.').filter((name) => name.endsWith('.md')),
  ...['docs', 'examples', 'test'].flatMap((folder) => filesUnder(folder, /\.md$/)),
];

const FENCE = /^ *```(\w*)\n([^]*?)^ *```$/gm;

export const codeBlocksOf = (markdown: string) =>
  [...markdown.matchAll(FENCE)].map(([, language, text]) => ({ language, text }));

export const proseOf = (page: string) => readFileSync(page, 'utf8').replace(FENCE, '');
