// The notes that `gitmada init` prints after it has written the files.
import { shellWord } from '../../base/shell.js';
import { isLoopback } from '../../base/urls.js';
import type { ForgeKind } from '../../forge/address.js';
import type { HubSetup } from '../joining/hub-setup.js';

export function forgeNotes(
  forge: ForgeKind,
  { branch, installFrom, gateway }: { branch: string; installFrom?: string; gateway?: string },
  hasNewKeys: boolean,
): string[] {
  if (forge === 'gitlab')
    return ['Have .gitlab-ci.yml include .gitlab/gitmada.yml, and set the variables that it lists.'];
  const hasHubJob = gateway === undefined;
  const notes = [
    installFrom === undefined &&
      "Set the repository's variable GITMADA_PACKAGE to the URL of a gitmada repository or tarball.",
    hasHubJob &&
      branch !== 'main' &&
      `A schedule runs only from the default branch. Unless that is ${branch}, commit .${forge}/workflows/gitmada-hub.yaml to both ${branch} and the default branch.`,
    hasHubJob &&
      hasNewKeys &&
      "For the hub's job, put the text of its keys in the secrets GITMADA_HUB_SIGNING_KEY and GITMADA_HUB_AGE_KEY.",
  ];
  return notes.filter((note) => note !== false);
}

export function hubNotes({ notes }: HubSetup, stateUrl: string | undefined): readonly string[] {
  if (stateUrl !== undefined) return notes;
  return [
    ...notes,
    "In production, use a gateway (the Fleet's spec.gateway) or a separate state repository (spec.stateRepo), so that no agent can write the source.",
  ];
}

export function gatewayNotes(dir: string, gateway: string, hasHubScript: boolean): string[] {
  const { protocol, hostname } = new URL(gateway);
  const notes = [
    protocol === 'http:' &&
      !isLoopback(hostname) &&
      `${gateway} has no TLS, so anyone on the way can read manifests and status. Use https outside a private network.`,
    !hasHubScript && `Have the hub serve ${gateway}: set its chart's gateway.url, or run it with --gateway HOST:PORT.`,
    `Next: add each site with "gitmada join NAME${dir === '.' ? '' : ` --dir ${shellWord(dir)}`}", commit and push, and install the hub and the agents.`,
  ];
  return notes.filter((note) => note !== false);
}

export function nextStep(dir: string, branch: string, path: string): string {
  const branchFlag = branch === 'main' ? '' : ` --branch ${shellWord(branch)}`;
  // Without --path, the hub would treat every manifest in the repository as part of the fleet.
  const pathFlag = path === '.' ? '' : ` --path ${shellWord(path)}`;
  return `Next: check the source with "gitmada validate ${shellWord(dir)}", commit it, and run "gitmada hub${branchFlag}${pathFlag}" and one "gitmada agent" per cluster.`;
}
