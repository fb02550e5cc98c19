// For tests that run the commands of a page, and check the outputs that it shows.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { builtScript } from '../../src/sandbox/built-script.js';
import { environmentWithout } from '../../src/sandbox/process.js';

/** Each `sh` block, with the `text` block that follows it. */
export const stepsOf = (blocks) =>
  blocks.flatMap(({ language, text }, index) =>
    language === 'sh'
      ? {
          // "set -e" ignores a failure before "&&", so each of those commands gets a line of its own.
          commands: text.replaceAll(' && ', '\n'),
          shown: blocks[index + 1]?.language === 'text' ? blocks[index + 1].text : '',
        }
      : [],
  );

/** The environment of a reader who has installed gitmada and set up git. Its files go into `dir`. */
export function readerEnvironment(dir) {
  writeFileSync(join(dir, 'gitmada'), `#!/bin/sh\nexec '${process.execPath}' '${builtScript('cli/main.js')}' "$@"\n`, {
    mode: 0o755,
  });
  writeFileSync(join(dir, 'gitconfig'), '[user]\nname = Reader\nemail = reader@example.com\n');
  return {
    ...environmentWithout('GITMADA_'),
    PATH: `${dir}:${process.env.PATH}`,
    GIT_CONFIG_GLOBAL: join(dir, 'gitconfig'),
  };
}

/** Commit ids, decision numbers and ages differ between runs, and the width of a column follows them. */
export const stable = (text) =>
  text
    .replace(/\b[0-9a-f]{10}\b/g, 'COMMIT')
    .replace(/decision \d+/g, 'decision N')
    .replace(/\b(\d+[ms])+ ago/g, 'AGE')
    .replace(/ +/g, ' ')
    .trim();

/** A page may show only the end of an output, and marks what it leaves out elsewhere with "…". */
export const shownParts = (shown) => shown.split('…').map(stable);
