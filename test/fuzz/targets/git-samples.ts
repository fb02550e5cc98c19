import { execFileSync } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ObjectStore } from '../../../src/git/object-store.js';
import { readPack, storeCommits } from '../../../src/git/pack/reader.js';
import { writePack } from '../../../src/git/pack/writer.js';
import { encodePush } from '../../../src/git/protocol/push-format.js';
import { decodeAdvertisement, fetchFormatV0 } from '../../../src/git/protocol/v0.js';
import { encodeFetch, encodeListRefs } from '../../../src/git/protocol/v2.js';
import { shared } from '../harness/target.js';

export const PREFIXES = ['refs/heads/', 'refs/gitmada/', 'HEAD'];

const PERSON = { NAME: 'Zoë Example', EMAIL: 'zoe@example.com', DATE: '1700000000 +0100' };
const ENV = Object.fromEntries(
  ['AUTHOR', 'COMMITTER'].flatMap((role) => Object.entries(PERSON).map(([key, to]) => [`GIT_${role}_${key}`, to])),
);

/** What stock git writes and answers for a small history. */
export const gitSamples = shared((scratch) => {
  const cwd = join(scratch, 'repository');
  const env = { ...ENV, PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1', GIT_PROTOCOL: 'version=2' };
  const git = (args: string, input: Buffer | string = '') =>
    execFileSync('git', args.split(' '), { cwd, env, input, stdio: 'pipe' });
  mkdirSync(join(cwd, 'a/b'), { recursive: true });
  git('init -q -b main');
  symlinkSync('a/b', join(cwd, 'link'));
  const lines = Array.from({ length: 40 }, (_, index) => `line ${index}`);
  for (let version = 0; version < 3; version++) {
    lines[version * 9] = `version ${version}`;
    for (const path of ['é.yaml', 'a/b/c.yaml']) writeFileSync(join(cwd, path), path + lines.join('\n'));
    git('add .');
    git('commit -q -F -', `Edit\n\nWhy.\n\nGitmada-Sequence: ${version}\nSigned-off-by: Zoë\n`);
  }
  git('tag -a -m Tag v1');
  git('update-ref refs/gitmada/heartbeat/a HEAD~');
  const [head, parent] = git('rev-parse HEAD HEAD~').toString().split('\n');

  const pack = (flags: string, revisions: string) => git(`pack-objects --threads=1 --revs --stdout${flags}`, revisions);
  const packs = [
    pack('', 'v1\n'),
    pack(' --delta-base-offset', 'HEAD\n'),
    pack(' --thin --delta-base-offset', 'HEAD\n^HEAD~\n'),
  ];
  const objects = readPack(packs[0], new ObjectStore());
  /** A store with the base commit of the thin packs. */
  const behind = () => {
    const store = new ObjectStore();
    storeCommits(store, new Map([...objects].filter(([oid]) => older.has(oid))), [parent]);
    return store;
  };
  const whole = new ObjectStore();
  storeCommits(whole, objects, [head, parent]);
  const older = whole.reachable([parent]);

  const upload = (request: Buffer) => git('upload-pack --stateless-rpc .', request);
  const updates = [
    { ref: 'refs/heads/new', from: undefined, to: head },
    { ref: 'refs/gitmada/heartbeat/a', from: head, to: parent },
  ];
  const push = Buffer.concat([encodePush(updates, false), writePack(whole, new Set())]);
  const uploadV0 = (flags: string[], input?: Buffer) =>
    execFileSync('git', ['upload-pack', '--stateless-rpc', ...flags, '.'], {
      cwd,
      env: { ...env, GIT_PROTOCOL: '' },
      input,
    });
  const advertisementV0 = uploadV0(['--advertise-refs']);
  const formatV0 = fetchFormatV0(decodeAdvertisement(advertisementV0).capabilities);
  return {
    advertisementV0,
    fetchesV0: [[], [parent]].map((haves) => uploadV0([], formatV0.encodeCommits([head], haves))),
    head,
    parent,
    objects,
    packs,
    behind,
    updates,
    snapshot: writePack(whole, whole.reachable([head])),
    advertisement: git('upload-pack --advertise-refs .'),
    listing: upload(encodeListRefs(PREFIXES)),
    fetches: [upload(encodeFetch([head], [])), upload(encodeFetch([head], [parent]))],
    report: git('receive-pack --stateless-rpc .', push),
  };
});
