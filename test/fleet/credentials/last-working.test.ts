import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, it, onTestFinished } from 'vitest';
import { remoteWithFallback } from '../../../src/fleet/credentials/last-working.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { startGitServer } from '../../../src/sandbox/git-server.js';
import { writeHeartbeat } from '../../../src/state/heartbeat.js';
import { temporaryFolder } from '../../git/fixtures.js';

const root = temporaryFolder();

it('goes on with the last token that worked while the new one is wrong or missing, and says so', async () => {
  const server = await startGitServer({ root: join(root, 'git'), token: 'first-good' });
  onTestFinished(() => server.stop());
  const [{ url }, tokenFile] = [await server.createRepository('fleet'), join(root, 'token')];
  const logs = [];
  const { remote, problem } = remoteWithFallback(
    { repo: url, tokenFile },
    pino({}, { write: (line) => logs.push(line) }),
  );
  const store = new ObjectStore();
  const push = (name) =>
    remote.push(store, { updates: [{ ref: `refs/x/${name}`, from: undefined, to: writeHeartbeat(store, name, 0) }] });

  writeFileSync(tokenFile, 'never-good');
  await expect(remote.listRefs(['refs/'])).rejects.toMatchObject({ reason: 'Unauthorized' });
  writeFileSync(tokenFile, 'first-good');
  await Promise.all([remote.listRefs(['refs/']), push('a')]);
  expect(problem()).toBeUndefined();

  writeFileSync(tokenFile, 'mistyped');
  await push('b');
  expect([...(await remote.listRefs(['refs/'])).keys()]).toEqual(['refs/x/a', 'refs/x/b']);
  expect(problem()).toMatch(/only the previous one works/);
  rmSync(tokenFile);
  expect((await remote.listRefs(['refs/'])).size).toBe(2);
  expect(logs.join() + problem()).not.toMatch(/first-good|mistyped/);

  writeFileSync(tokenFile, 'first-good');
  await remote.listRefs(['refs/']);
  expect(problem()).toBeUndefined();
});
