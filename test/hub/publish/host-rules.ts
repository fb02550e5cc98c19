// The rules of git hosts, as hooks of a real repository. Like a forge, each declines the whole push.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const NONE = '0'.repeat(40);
const eachRef = (pattern, test, words) =>
  `while read old new ref; do case $ref in ${pattern}) if ${test}; then echo "${words}"; exit 1; fi;; esac; done < push`;

export const noPushes = (pattern = '*') => eachRef(pattern, 'true', 'Not allowed.');
export const onlyRefs = (pattern) => eachRef(`${pattern}) ;; *`, 'true', 'Not allowed.');
export const noDeletions = (pattern = '*') => eachRef(pattern, `[ $new = ${NONE} ]`, 'Cannot delete this branch.');
export const noForcePushes = (pattern = '*') =>
  eachRef(pattern, `[ $old != ${NONE} -a $new != ${NONE} ] && ! git merge-base --is-ancestor $old $new`, 'Protected.');
export const mostRefs = (count) => `if [ $(wc -l < push) -gt ${count} ]; then echo "Rule violations."; exit 1; fi`;
export const onlyCommitter = (email) =>
  eachRef(
    '*',
    `[ $new != ${NONE} ] && [ "$(git log -1 --format=%ce $new)" != ${email} ]`,
    "GitLab: Committer's email does not follow the pattern",
  );
/** As forges do, it makes the first branch that is pushed the default one. */
const FIRST_IS_DEFAULT = `git rev-parse -q --verify HEAD >/dev/null || {
  first=$(grep -o 'refs/heads/.*' | head -1); [ -z "$first" ] || git symbolic-ref HEAD $first; }`;

/** Replaces a repository's rules. Gives a function that tells how many refs each push has had since it was last called. */
export function enforce({ path }, ...rules) {
  const log = join(path, 'sizes');
  mkdirSync(join(path, 'hooks'), { recursive: true });
  const hook = (name, lines) =>
    writeFileSync(join(path, 'hooks', name), ['#!/bin/sh', ...lines, 'exit 0\n'].join('\n'), { mode: 0o755 });
  hook('pre-receive', ['cat > push', 'wc -l < push >> sizes', ...rules]);
  hook('post-receive', [FIRST_IS_DEFAULT]);
  const sizes = () => {
    const lines = existsSync(log) ? readFileSync(log, 'utf8').split('\n').filter(Boolean) : [];
    writeFileSync(log, '');
    return lines.map(Number);
  };
  sizes();
  return sizes;
}

/** Replaces a branch's tip with one that says that the history has reached its limit. */
export async function deepen(rig, ref) {
  const message = (await rig.git('log', '-1', '--format=%B', ref)).replace(/Depth: \d+/, 'Depth: 1000');
  await rig.git('update-ref', ref, await rig.git('commit-tree', `${ref}^{tree}`, '-m', message));
}
