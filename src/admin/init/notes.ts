// The notes that `gitmada init` prints after it has written the files.
import { shellWord } from '../../base/shell.js';
import type { ForgeKind } from '../../forge/address.js';
import type { HubSetup } from '../joining/hub-setup.js';

export function forgeNotes(
  forge: ForgeKind,
  { branch, installFrom }: { branch: string; installFrom?: string },
  hasNewKeys: boolean,
): string[] {
  if (forge === 'gitlab')
    return ['Have .gitlab-ci.yml include .gitlab/gitmada.yml, and set the variables that it lists.'];
  const notes = [
    installFrom === undefined &&
      "Set the repository's variable GITMADA_PACKAGE to the URL of a gitmada repository or tarball.",
    branch !== 'main' &&
      `A schedule runs only from the default branch. Unless that is ${branch}, commit .${forge}/workflows/gitmada-hub.yaml to both ${branch} and the default branch.`,
    hasNewKeys &&
      "For the hub's job, put the text of its keys in the secrets GITMADA_HUB_SIGNING_KEY and GITMADA_HUB_AGE_KEY.",
  ];
  return notes.filter((note) => note !== false);
}

export function hubNotes({ notes }: HubSetup, stateRepo: string | undefined): readonly string[] {
  if (stateRepo !== undefined) return notes;
  return [
    ...notes,
    "In production, give state a repository of its own (the Fleet's spec.stateRepo), so that no agent can write the source.",
  ];
}

export function nextStep(dir: string, branch: string, path: string): string {
  const branchFlag = branch === 'main' ? '' : ` --branch ${shellWord(branch)}`;
  // Without --path, the hub would treat every manifest in the repository as part of the fleet.
  const pathFlag = path === '.' ? '' : ` --path ${shellWord(path)}`;
  return `Next: check the source with "gitmada validate ${shellWord(dir)}", commit it, and run "gitmada hub${branchFlag}${pathFlag}" and one "gitmada agent" per cluster.`;
}
