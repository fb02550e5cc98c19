import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { checkPushAccess } from '../../../src/agent/standby/push-check.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { openRemote } from '../../../src/git/open.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { writeHeartbeat } from '../../../src/state/heartbeat.js';
import { heartbeatRef, workRef } from '../../../src/state/refs.js';
import { temporaryFolder } from '../../git/fixtures.js';

const root = temporaryFolder();
let repositories = 0;

/** Runs the check against real git with this pre-receive hook, and makes sure that no ref has moved. */
async function check({ hook = 'true', hasHeartbeat = true }) {
  const path = join(root, `${++repositories}.git`);
  execFileSync('git', ['init', '-q', '--bare', path]);
  const [remote, store] = [openRemote(path), new ObjectStore()];
  const refs = [workRef('a'), ...(hasHeartbeat ? [heartbeatRef('a')] : [])];
  const updates = refs.map((ref, time) => ({ ref, from: undefined, to: writeHeartbeat(store, 'a', time) }));
  await remote.push(store, { updates });
  writeFileSync(join(path, 'hooks/pre-receive'), `#!/bin/sh\nread old new ref\n${hook}\n`, { mode: 0o755 });
  const before = await remote.listRefs(['refs/']);
  try {
    await checkPushAccess({ remote, cluster: 'a', clock: systemClock }, updates[0].to, new AbortController().signal);
  } finally {
    expect(await remote.listRefs(['refs/'])).toEqual(before);
  }
}

it.for([
  ['takes pushes', {}],
  ['has no heartbeat yet', { hasHeartbeat: false }],
  ['refuses force-pushes', { hook: 'git merge-base --is-ancestor $old $new' }],
  [
    'has its own words for a ref that moved',
    { hook: '[ $old = $(git rev-parse $ref) ] || { echo TF401028; exit 1; }' },
  ],
] as const)('passes on a host that %s', async ([, host]) => {
  await expect(check(host)).resolves.toBeUndefined();
});

it.for([true, false])('fails if a hook denies write access (heartbeat: %s)', async (hasHeartbeat) => {
  await expect(check({ hook: 'echo Permission denied; exit 1', hasHeartbeat })).rejects.toThrow(/Permission denied/);
});

it('fails if the host rejects the committer, though it would take a push without a new commit', async () => {
  const hook = '[ $old = $new ] || { echo Unknown committer; exit 1; }';
  await expect(check({ hook })).rejects.toThrow(/--committer-email/);
});
