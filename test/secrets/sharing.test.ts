import { expect, it } from 'vitest';
import { decideOffline } from '../../src/fleet/loading.js';
import { sourceFiles } from '../support/in-memory-fleet.js';
import { cluster, policy, yamlOf } from '../support/manifests.js';
import { secret } from '../support/secrets.js';

async function isHeld(...repos) {
  const clusters = repos.map((repo, at) => cluster(`c${at}`, { annotations: { 'gitmada.io/state-repo': repo } }));
  const files = sourceFiles({ 'all.yaml': yamlOf(clusters, policy('all'), secret('db', { password: 'plain' })) });
  const { usable, diagnostics } = await decideOffline(files, 0);
  expect(usable).toBeDefined();
  return diagnostics.some(({ code }) => code === 'NoRecipient');
}

it.each([
  ['https://github.com/acme/state.git', 'ssh://git@ssh.github.com:443/acme/state'],
  ['https://gitlab.com/acme/state', 'ssh://git@altssh.gitlab.com:443/acme/state.git'],
  ['https://acme@dev.azure.com/acme/edge/_git/state', 'git@ssh.dev.azure.com:v3/acme/edge/state'],
  ['https://git.example.com/scm/edge/state.git', 'ssh://git@git.example.com:7999/edge/state.git'],
])('clusters without keys on %s and %s share a repository', async (https, ssh) => {
  expect(await isHeld(https, ssh)).toBe(true);
  expect(await isHeld(https, ssh.replace('state', 'other'))).toBe(false);
});
