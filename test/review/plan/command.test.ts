import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { run } from '../../cli/run.js';
import { git, serve, temporaryFolder } from '../../git/fixtures.js';
import { HubRig } from '../../hub/rig.js';
import { cluster, configMap, policy, yamlOf } from '../../support/manifests.js';

const scratch = temporaryFolder();
const source = (first, second) =>
  yamlOf(configMap('first', { first }), cluster('a'), policy('all'), configMap('second', { second }));
const changes = ({ code, stdout, stderr }) => {
  if (code !== 0) throw new Error(stderr);
  return JSON.parse(stdout).diffs.flatMap(({ lines }) => lines.filter((line) => line.startsWith('+')));
};

/** A hash of every file of a clone, those under .git too. */
function fingerprint(dir) {
  const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map(({ parentPath, name }) => join(parentPath, name)).sort();
  return paths.reduce((hash, path) => hash.update(path).update(readFileSync(path)), createHash('sha1')).digest('hex');
}

/** A published fleet under `fleet/`, and the clone in which it is written. */
async function published() {
  const rig = await HubRig.create();
  const clone = async (...options) => {
    const dir = mkdtempSync(join(scratch, 'clone-'));
    await git(dir, 'clone', ...options, `file://${rig.path}`, '.');
    return dir;
  };
  const dir = await clone();
  mkdirSync(join(dir, 'fleet'));
  const write = (text, into = dir) => writeFileSync(join(into, 'fleet', 'all.yaml'), text);
  const push = async (text, ref) => {
    write(text);
    await git(dir, 'add', '.');
    await git(dir, 'commit', '-m', 'Edit');
    await git(dir, 'push', 'origin', `HEAD:${ref}`);
    if (ref === 'refs/heads/main') await rig.hub({ path: 'fleet' }).step();
    else await git(dir, 'reset', '--hard', 'HEAD^');
  };
  await push(source('old', 'old'), 'refs/heads/main');
  return { rig, dir, clone, write, push };
}

describe('plan', () => {
  it("plans the working tree against the folder's origin, and gates by exit code", async () => {
    const { rig, dir, write } = await published();
    const refs = await rig.refs();
    const codes = async () => [
      (await run('plan', join(dir, 'fleet'), '--exit-code', 'changes')).code,
      (await run('plan', dir, '--path', 'fleet', '--exit-code', 'risk')).code,
    ];
    expect(await codes()).toEqual([0, 0]);
    write(source('new', 'old'));
    expect(await codes()).toEqual([3, 0]);
    expect((await run('plan', join(dir, 'fleet'))).stdout).not.toContain('\x1b');
    expect((await run('plan', join(dir, 'fleet'), '--color')).stdout).toContain('\x1b[31m-');
    write(yamlOf(cluster('a')));
    expect(await codes()).toEqual([3, 3]);
    write('kind: [');
    expect(await run('plan', join(dir, 'fleet'))).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('fleet/all.yaml:1'),
    });
    expect(await rig.refs()).toBe(refs);
  });

  it('merges a pull request onto a branch that has moved on, and leaves the clone as it was', async () => {
    const { clone, push, write } = await published();
    const stale = await clone();
    await push(source('pull', 'old'), 'refs/pull/7/head');
    await push(source('old', 'later'), 'refs/heads/main');
    await push(source('old', 'latest'), 'refs/heads/main');
    write('uncommitted: [', stale);
    const before = fingerprint(stale);
    const plan = (ref) => run('plan', join(stale, 'fleet'), '--ref', ref, '-o', 'json');
    expect(changes(await plan('refs/pull/7/head'))).toEqual(['+  first: pull']);
    expect(changes(await plan('HEAD'))).toEqual([]);
    expect((await plan('refs/pull/8/head')).stderr).toContain('has the ref "refs/pull/8/head"');
    expect((await plan('../x')).code).toBe(2);
    expect(fingerprint(stale)).toBe(before);

    write(source('old', 'old'), stale);
    expect((await run('plan', join(stale, 'fleet'))).stdout).toContain('lacks the newest commit of main');

    const linked = `${stale}-linked`;
    await git(stale, 'fetch', 'origin', 'refs/pull/7/head');
    expect(changes(await plan('FETCH_HEAD'))).toEqual(['+  first: pull']);
    await git(stale, 'worktree', 'add', '--detach', linked, 'FETCH_HEAD');
    expect(changes(await run('plan', join(linked, 'fleet'), '--ref', 'HEAD', '-o', 'json'))).toEqual([
      '+  first: pull',
    ]);
  });

  it('names the files of a conflict, and the fix for a shallow clone', async () => {
    const { dir, clone, push } = await published();
    await push(source('theirs', 'old'), 'refs/heads/topic');
    await push(source('ours', 'old'), 'refs/heads/main');
    expect((await run('plan', join(dir, 'fleet'), '--ref', 'topic')).stderr).toContain(
      'topic conflicts with main in "fleet/all.yaml"',
    );
    const shallow = await clone('--depth=1', '--branch=topic');
    expect((await run('plan', join(shallow, 'fleet'), '--ref', 'HEAD')).stderr).toContain('fetch-depth: 0');
  });

  it('comments, and replaces the plan when there is none any more', async () => {
    const { dir, push } = await published();
    const comments = [];
    const forge = await serve(({ method, url }, response, body) => {
      const user = { id: 1, login: 'bot' };
      if (method !== 'GET') comments[0] = { id: 5, user, ...JSON.parse(body) };
      const answer = url.endsWith('/user') ? user : method === 'GET' ? comments : comments[0];
      response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(answer));
    });
    const flags = ['--forge', 'gitea', '--forge-url', forge, '--forge-project', 'o/r', '--forge-token', 't'];
    const plan = () => run('plan', join(dir, 'fleet'), '--ref', 'topic', '--comment', '--pull-request', '7', ...flags);
    await push(source('theirs', 'old'), 'refs/heads/topic');
    expect(await plan()).toMatchObject({ code: 0, stderr: expect.stringContaining('created') });
    expect(comments[0].body).toContain('+  first: theirs');
    await push(source('ours', 'old'), 'refs/heads/main');
    expect((await plan()).stderr).toContain('conflicts');
    expect(comments[0].body).toContain('No plan could be made');
  });
});
