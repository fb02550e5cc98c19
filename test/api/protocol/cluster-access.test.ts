import { expect, it } from 'vitest';
import { stateRepoProblem } from '../../../src/api/protocol/cluster-access.js';

it("takes Azure's clone URL, whose user is the organization", () => {
  expect(stateRepoProblem('https://My-Org@dev.azure.com/my-org/My%20Project/_git/state')).toBeUndefined();
});

it.each([
  'https://token@dev.azure.com/org/project/_git/state',
  'https://org:token@dev.azure.com/org/project/_git/state',
  'https://org@git.example.com/org/state',
])('takes the user of %s for a credential', (url) => {
  expect(stateRepoProblem(url)).toContain('must not hold a credential');
});
