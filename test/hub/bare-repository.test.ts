import { expect, test } from 'vitest';
import { ObjectStore } from '../../src/git/object-store.js';
import { LEDGER_REF, heartbeatRef } from '../../src/state/refs.js';
import { withDirectReads } from './bare-repository.js';
import { HubRig, basics } from './rig.js';

test('direct reads and writes agree with real git', async () => {
  const rig = await HubRig.published();
  await rig.commitOnTop(basics('two'));
  await rig.report('a');
  for (const name of ['a', 'b']) await rig.heartbeat(name);
  await rig.force(heartbeatRef('b'), undefined);
  await rig.git('fsck', '--strict');

  const direct = withDirectReads({ url: rig.path });
  for (const names of [['refs/'], [LEDGER_REF, 'refs/gitmada/'], ['refs/heads/gitmada']])
    expect([...(await direct.listRefs(names))], names.join()).toEqual([...(await rig.remote.listRefs(names))]);

  const wants = [...(await direct.listRefs(['refs/'])).values()];
  const [fromDisk, fromGit] = [new ObjectStore(), new ObjectStore()];
  await direct.fetch(fromDisk, { wants, haves: [] });
  await rig.remote.fetch(fromGit, { wants, haves: [] });
  expect(wants.filter((commit) => !fromDisk.hasWholeCommit(commit))).toEqual([]);
  expect(fromDisk.size).toBe(fromGit.size);
});
