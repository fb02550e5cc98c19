// Follows docs/guides/bad-release.md, which also shows that one cause reaches `wait`, `status`, `get` and `explain`.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { codeBlocksOf } from '../docs/pages.js';
import { readerEnvironment, shownParts, stable, stepsOf } from '../support/guides.js';
import { LiveFleet } from '../support/live-fleet.js';

const stepsIn = (page) => stepsOf(codeBlocksOf(readFileSync(page, 'utf8')));
let fleet;

beforeAll(async () => {
  fleet = await LiveFleet.start(['member-1', 'member-2']);
});
afterAll(() => fleet?.stop());

test('the guide works as written', async () => {
  const options = { cwd: fleet.copy.dir, env: readerEnvironment(fleet.dir) };
  const run = async (commands) =>
    stable((await promisify(execFile)('bash', ['-ec', `exec 2>&1\n${commands}`], options)).stdout);
  const untilWebIs = (state) =>
    fleet.until(`web is ${JSON.stringify(state)}`, async () => {
      const { clusterStates } = (await fleet.view('deployments', 'web')).status;
      expect(clusterStates).toMatchObject([{ clusters: ['member-1', 'member-2'], ...state }]);
      return true;
    });

  // As after `sandbox up`. A cluster that reported later would be among the events that the guide shows.
  await fleet.until('both clusters report', async () =>
    [...(await fleet.read()).fleet.ledger.members.values()].every(({ liveness }) => liveness === 'Reporting'),
  );
  const deploy = stepsIn('docs/tutorial.md').find(({ commands }) => commands.startsWith('cat > web.yaml'));
  await run(deploy.commands.replaceAll(/^gitmada .*/gm, ''));
  await untilWebIs({ state: 'Healthy' });

  // The guide lets `wait` run into its timeout. The test waits for the cause instead, and then needs only a short one.
  const [release, ...steps] = stepsIn('docs/guides/bad-release.md');
  const [push, wait] = release.commands.split(/^(?=gitmada wait)/m);
  await run(push);
  await untilWebIs({ reason: 'ImagePullBackOff', ready: 5 });
  await fleet.until('wait has had the time to read the fleet', async () => {
    const output = await run(wait.replace('1m', '1s'));
    for (const part of shownParts(release.shown.replace('1m', '1s'))) expect(output).toContain(part);
    return true;
  });

  expect(steps.length).toBeGreaterThan(4);
  for (const { commands, shown } of steps) {
    const output = await run(commands);
    for (const part of shownParts(shown)) expect.soft(output, commands).toContain(part);
  }
});
