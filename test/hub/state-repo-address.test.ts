import { expect, it } from 'vitest';
import { stateRepoFault } from '../../src/api/protocol/cluster-access.js';

it("takes Azure's clone URL, whose user is the organization", () => {
  expect(stateRepoFault('https://My-Org@dev.azure.com/my-org/My%20Project/_git/state')).toBeUndefined();
});

it.each([
  'https://token@dev.azure.com/org/project/_git/state',
  'https://org:token@dev.azure.com/org/project/_git/state',
  'https://org@git.example.com/org/state',
])('takes the user of %s for a credential', (url) => {
  expect(stateRepoFault(url)).toContain('must not hold a credential');
});
