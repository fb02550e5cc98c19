import { expect, test } from 'vitest';
import { reflectStatus } from '../../src/kinds/reflection.js';

test("a Pod's reported status has its exit codes, and nothing that its containers wrote", () => {
  const statuses = (more: object) => [{ name: 'app', lastState: { terminated: { exitCode: 1, ...more } } }];
  const status = (more: object) => ({
    phase: 'Running',
    containerStatuses: statuses(more),
    initContainerStatuses: statuses(more),
  });
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web' }, status: status({ message: 'hunter2' }) };
  expect(reflectStatus(pod)).toEqual(status({}));
});
