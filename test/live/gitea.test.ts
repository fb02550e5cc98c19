import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { checkPushAccess } from '../../src/agent/standby/push-check.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { openRemote } from '../../src/git/open.js';
import { systemClock } from '../../src/runtime/clock.js';
import { builtScript } from '../../src/sandbox/built-script.js';
import { environmentWithout, startDaemon } from '../../src/sandbox/process.js';
import { cloneWorkingCopy } from '../../src/sandbox/working-copy.js';
import { writeHeartbeat } from '../../src/state/heartbeat.js';
import { heartbeatRef, workRef } from '../../src/state/refs.js';
import { leaseMember } from '../support/control-planes/lease.js';
import { startGitea } from '../support/gitea.js';
import { gitmada } from '../support/gitmada.js';
import { approval, cluster, configMap, policy, yamlOf } from '../support/manifests.js';

const API = '/repos/ops/fleet';
const SECRET = 'hook-secret';
const MARKUP = '<img src=x> <b>bold</b> **loud** [link](http://127.0.0.1/x) `tick` @ops #1 :tada:';
const ROLE = {
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRole',
  metadata: { name: '<img src=x>**a**`' },
};

const dir = mkdtempSync(join(tmpdir(), 'gitmada-forge-'));
const daemons = [];
let gitea, member, ops, bot, copy, repo, hub;

const until = (check) => vi.waitFor(check, { timeout: 90_000, interval: 250 });
const botEnv = () => ({ GITMADA_REPO: repo, GITMADA_TOKEN: bot.token });

function start(name, ...args) {
  const env = { ...environmentWithout('GITMADA_'), ...botEnv(), GITMADA_WEBHOOK_SECRET: SECRET };
  const logFile = join(dir, `${name}.log`);
  daemons.push(startDaemon(process.execPath, [builtScript('cli/main.js'), name, ...args], { logFile, env }));
  return daemons.at(-1);
}

/** The commit's statuses in Gitea, oldest first. */
async function statuses(commit) {
  const all = await ops.api('GET', `${API}/commits/${commit}/statuses`);
  return all.sort((a, b) => a.id - b.id).map((each) => `${each.context} ${each.status}: ${each.description}`);
}

/** Runs the command of the workflow that `init` wrote, with the variables that Gitea's runner would set. */
async function runPlanJob(pullRequest) {
  const { env, jobs } = parse(readFileSync(join(copy.dir, '.gitea/workflows/gitmada-plan.yaml'), 'utf8'));
  const [, ...args] = jobs.plan.steps.find(({ run }) => run?.includes('--comment')).run.split(' ');
  const runner = {
    GITEA_ACTIONS: 'true',
    GITHUB_ACTIONS: 'true',
    GITHUB_API_URL: `${gitea.url}/api/v1`,
    GITHUB_REPOSITORY: 'ops/fleet',
    GITHUB_REF: `refs/pull/${pullRequest}/head`,
    GITLAB_CI: '',
  };
  const { code, stdout, stderr } = await gitmada(args, { cwd: copy.dir, env: { ...env, ...runner, ...botEnv() } });
  expect(code, stdout + stderr).toBe(0);
  expect(stdout + stderr).not.toContain(bot.token);
  return ops.api('GET', `${API}/issues/${pullRequest}/comments`);
}

beforeAll(async () => {
  const started = await Promise.allSettled([
    startGitea().then((each) => (gitea = each)),
    leaseMember('edge', join(dir, 'edge')).then((each) => (member = each)),
  ]);
  for (const { reason } of started) if (reason) throw reason;
  ops = await gitea.addUser('ops');
  bot = await gitea.addUser('bot', ['write:repository', 'write:issue', 'read:user']);
  await ops.api('POST', '/user/repos', { name: 'fleet', private: true, default_branch: 'main' });
  await ops.api('PUT', `${API}/collaborators/bot`, { permission: 'write' });
  repo = `${gitea.url}/ops/fleet.git`;
  copy = await cloneWorkingCopy(repo.replace('//', `//ops:${ops.token}@`), join(dir, 'copy'));
});

afterAll(async () => {
  await Promise.all(daemons.map((daemon) => daemon.stop()));
  await Promise.all([member?.stop(), gitea?.stop()]);
  rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
});

test('a pull request gets one comment, and its merge wakes the hub and turns to success', async () => {
  const init = await gitmada(['init', 'fleet', '--clusters', 'edge', '--forge', 'gitea', '--unsigned'], {
    cwd: copy.dir,
  });
  expect(init.code, init.stderr).toBe(0);
  const first = await copy.commit('Start the fleet', {});
  // With an interval of an hour, only a webhook can wake the hub after its first step.
  hub = start('hub', '--path', 'fleet', '--forge', 'gitea', '--listen', '127.0.0.1:0', '--interval', '1h');
  const hook = await until(async () => /"url":"([^"]+)".*"msg":"Listening"/.exec(await hub.log())[1]);
  const config = { url: `${hook}/webhook`, content_type: 'json', secret: SECRET };
  await ops.api('POST', `${API}/hooks`, { type: 'gitea', active: true, events: ['push'], config });
  await until(async () => expect(await statuses(first)).toEqual([expect.stringContaining('pending: 0/1 applied')]));

  const hello = readFileSync(join(copy.dir, 'fleet/apps/hello.yaml'), 'utf8');
  const scaled = (replicas) => ({ 'fleet/apps/hello.yaml': hello.replace('replicas: 2', `replicas: ${replicas}`) });
  await copy.git(['switch', '--create', 'scale']);
  await copy.commit('Scale up', scaled(3));
  const { number } = await ops.api('POST', `${API}/pulls`, { title: 'Scale up', head: 'scale', base: 'main' });
  const created = await runPlanJob(number);
  expect(created).toMatchObject([{ user: { login: 'bot' }, body: expect.stringContaining('2→3') }]);

  const notes = configMap('notes', { text: `\`\`\`\n</code></pre>${MARKUP}` });
  const quote = await ops.api('POST', `${API}/issues/${number}/comments`, { body: created[0].body });
  await copy.commit('Scale further', {
    ...scaled(5),
    'fleet/apps/notes.yaml': yamlOf(notes, policy('notes', [notes]), {
      ...policy('role', [ROLE]),
      kind: 'ClusterPropagationPolicy',
    }),
    'fleet/apps/role.yaml': yamlOf(ROLE),
    // No policy selects it, so a warning names its file.
    [`fleet/apps/${MARKUP.replaceAll('/', '')}.yaml`]: yamlOf(configMap('stray')),
  });
  const updated = await runPlanJob(number);
  expect(updated).toMatchObject([
    { id: created[0].id, body: expect.stringContaining('2→5') },
    { id: quote.id, body: created[0].body },
  ]);

  const html = await ops.api('POST', '/markup', { Mode: 'comment', Context: '/ops/fleet', Text: updated[0].body });
  expect(html).not.toMatch(
    /<img|<b>|<strong>(loud|a)<|<a [^>]*href="[^"]*(\/x|\/ops|issues\/1)"|emoji|gitmada plan \w{16}/,
  );
  const text = html
    .replace(/<[^>]*>/g, '')
    .replaceAll('&lt;', '<')
    .replaceAll('&gt;', '>');
  for (const literal of [MARKUP, ROLE.metadata.name]) expect(text).toContain(literal);

  // Gitea refuses to merge until it has checked the last push.
  await until(() => ops.api('POST', `${API}/pulls/${number}/merge`, { Do: 'merge' }));
  const { merge_commit_sha: merged } = await ops.api('GET', `${API}/pulls/${number}`);
  await until(async () => {
    expect(await statuses(merged)).toEqual([expect.stringMatching(/^gitmada\/fleet pending: 0\/3 applied/)]);
    expect((await statuses(first))[1]).toContain(`warning: Superseded by ${merged.slice(0, 10)}`);
  });

  const agent = start('agent', '--cluster', 'edge', '--kubeconfig', member.agentKubeconfig, '--interval', '1s');
  await until(async () =>
    expect((await statuses(merged)).at(-1)).toBe(
      'gitmada/fleet success: 3/3 healthy, 1/1 clusters done. No policy selects ConfigMap default/stray',
    ),
  );
  const { body } = await member.request('GET', '/apis/apps/v1/namespaces/default/deployments/hello');
  expect(body.status.readyReplicas).toBe(5);
  await until(async () => expect(await copy.git(['ls-remote', 'origin'])).toContain('refs/gitmada/heartbeat/edge'));

  expect(await hub.stop()).toBe(0);
  const logs = (await hub.log()) + (await agent.log());
  expect(logs).toContain('Woken by a webhook');
  for (const unwanted of [bot.token, SECRET, '"level":"error"', 'Could not post a commit status'])
    expect(logs).not.toContain(unwanted);
});

test('a run from CI fails a commit that it refuses, with file and line', async () => {
  await copy.git(['switch', 'main']);
  await copy.git(['pull', '--quiet', '--ff-only', 'origin', 'main']);
  const commit = await copy.commit('Break it', { 'fleet/<b>.yaml': 'apiVersion: v1\nkind: [' });
  const args = ['hub', '--once', '--path', 'fleet', '--forge-url', `${gitea.url}/api/v1`];
  for (let run = 0; run < 2; run++) expect((await gitmada(args, { env: botEnv() })).code).toBe(1);
  expect(await statuses(commit)).toEqual([expect.stringMatching(/^gitmada\/fleet failure: .*<b>\.yaml:2/)]);
});

test('an empty state repository gets a default branch, and a work branch that is a protected default stops nothing', async () => {
  const [source, state] = ['source', 'state'].map((name) => `${gitea.url}/ops/${name}.git`);
  for (const name of ['source', 'state']) {
    await ops.api('POST', '/user/repos', { name, private: true });
    await ops.api('PUT', `/repos/ops/${name}/collaborators/bot`, { permission: 'write' });
  }
  const clone = await cloneWorkingCopy(source.replace('//', `//ops:${ops.token}@`), join(dir, 'source'));
  const env = { ...botEnv(), GITMADA_REPO: source, GITMADA_CREDENTIAL_PREFIX: `${gitea.url}/ops` };
  const run = async (...args) => {
    const { code, stdout, stderr } = await gitmada(args, { env });
    return { code, said: stdout + stderr };
  };
  const publish = async (names, value, ...more) => {
    const clusters = [...names].map((name) => cluster(name, { annotations: { 'gitmada.io/state-repo': state } }));
    const files = { 'all.yaml': yamlOf(...clusters, policy('all'), configMap('app', { value }), ...more) };
    const commit = await clone.commit(`Set ${value}`, files);
    const { code, said } = await run('hub', '--once', '--forge', 'gitea', '--committer-email', 'bot@example.com');
    expect(code, said).toBe(0);
    return { commit, said };
  };
  const STATE = '/repos/ops/state';

  await publish('ab', 'one');
  await until(async () => expect(await ops.api('GET', STATE)).toMatchObject({ empty: false, default_branch: 'main' }));

  // Makes the work branch look as an earlier release could leave it: the default branch, with history at the depth
  // limit.
  const work = 'gitmada/work/a';
  const remote = state.replace('//', `//ops:${ops.token}@`);
  await clone.git(['fetch', '--quiet', remote, work]);
  const message = (await clone.git(['log', '-1', '--format=%B', 'FETCH_HEAD'])).replace('Depth: 1', 'Depth: 1000');
  const deep = (await clone.git(['commit-tree', 'FETCH_HEAD^{tree}', '-m', message])).trim();
  await clone.git(['push', '--quiet', '--force', remote, `${deep}:refs/heads/${work}`]);
  await ops.api('PATCH', STATE, { default_branch: work });
  await ops.api('POST', `${STATE}/branch_protections`, { rule_name: work, enable_push: false });
  const { said: found } = await run('doctor');
  expect(found).toMatch(/warning +git.default-branch.*gitmada\/work\/a/);
  expect(found).toMatch(/FAILURE +git.protection.* to gitmada\/work\/a: /);

  await ops.api('PATCH', `${STATE}/branch_protections/${encodeURIComponent(work)}`, { enable_push: true });
  await publish('ab', 'two');
  const [tip] = await ops.api('GET', `${STATE}/commits?sha=${work}&limit=1`);
  expect(tip).toMatchObject({ parents: [{ sha: deep }], commit: { committer: { email: 'bot@example.com' } } });

  const { commit, said } = await publish('b', 'three', approval('a', { clusters: ['a'], forget: true }));
  expect(said).toMatch(new RegExp(`LeftoverRef.*${state} refused to delete refs/heads/${work}`));
  expect(await ops.api('GET', `/repos/ops/source/commits/${commit}/statuses`)).toMatchObject([{ status: 'pending' }]);
});

test("a standby's push check tells a writer from a reader, and moves no ref", async () => {
  await ops.api('POST', '/user/repos', { name: 'standby', private: true, auto_init: true });
  const as = ({ token }) => openRemote(`${gitea.url}/ops/standby.git`, { token: async () => token });
  const store = new ObjectStore();
  const create = (ref, to) => as(ops).push(store, { updates: [{ ref, from: undefined, to }] });
  const [work, heartbeat] = [0, 1].map((time) => writeHeartbeat(store, 'a', time));
  const check = async (permission) => {
    await ops.api('PUT', '/repos/ops/standby/collaborators/bot', { permission });
    await checkPushAccess({ remote: as(bot), cluster: 'a', clock: systemClock }, work, new AbortController().signal);
  };
  await create(workRef('a'), work);
  await check('write');
  await create(heartbeatRef('a'), heartbeat);
  await check('write');
  await expect(check('read')).rejects.toThrow(/push/);
  expect([...(await as(ops).listRefs([heartbeatRef('a')])).values()]).toEqual([heartbeat]);
});
