import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { git } from '../git/fixtures.js';
import { LiveFleet } from '../support/live-fleet.js';
import { cluster, configMap, deployment, divided, job, namespace, on, policy } from '../support/manifests.js';
import { MANY_KINDS } from './fleet-kinds.js';

// The tests share one fleet, and run in order.
const MEMBERS = ['east', 'west'];
const WEB = '/apis/apps/v1/namespaces/shop/deployments/web';
const inShop = { namespace: 'shop' };
const web = deployment('web', 6, { metadata: inShop });
const webPolicy = (name) => policy(name, [web], divided({ east: 2, west: 1 }), inShop);
const settings = configMap('settings', { mode: 'fast' }, inShop);
const quick = (name) => cluster(name, { annotations: { 'gitmada.io/heartbeat': '3s' } });
let fleet;

const bare = (...args) => git(fleet.sandbox.repo.path, ...args);
const branches = (prefix = '') => bare('for-each-ref', `refs/heads/gitmada/${prefix}`);
const logOf = (name) => (name === 'hub' ? fleet.sandbox.hub : fleet.sandbox.agent(name)).log();
const namesOf = (items) => items.map((item) => item.name ?? item.clusterName);
const webIsReady = (count) =>
  fleet.until(
    `${count} replicas are ready`,
    async () => (await fleet.view('deployments', 'web')).status.readyReplicas === count,
  );

/** Waits for `count` more heartbeats from each agent, which shows that each has run its loop again. */
async function heartbeats(count, members = MEMBERS) {
  for (let beat = 0; beat < count; beat++) {
    const read = () => Promise.all(members.map((name) => bare('for-each-ref', `refs/gitmada/heartbeat/${name}`)));
    const before = await read();
    await fleet.until('each agent has sent a heartbeat', async () => (await read()).every((t, i) => t !== before[i]));
  }
}

/** Fails if an agent writes to the cluster during the action or soon after. Writes in `gitmada-system` do not count. */
async function changesNothingLive(action) {
  const writes = async () =>
    (await Promise.all(MEMBERS.map((name) => fleet.agentWrites(name)))).map((events) =>
      events
        .filter(({ objectRef }) => objectRef.namespace !== 'gitmada-system')
        .map(({ verb, requestURI }) => `${verb} ${requestURI}`),
    );
  const before = await writes();
  await action();
  await heartbeats(1);
  expect(await writes()).toEqual(before);
}

/** Returns a function that waits until a daemon logs a matching line after this call. */
async function watchLog(name) {
  const start = (await logOf(name)).length;
  return (pattern) =>
    fleet.until(`${name} logs ${pattern}`, async () => pattern.test((await logOf(name)).slice(start)));
}

beforeAll(async () => {
  fleet = await LiveFleet.start(MEMBERS, { start: { hub: false, agents: false } });
});
afterAll(() => fleet?.stop());

test('hub and agent each run once against a local path', async () => {
  await fleet.commit({
    'clusters/east.yaml': quick('east'),
    'clusters/west.yaml': quick('west'),
    'shop/namespace.yaml': namespace('shop'),
    'shop/web.yaml': web,
    'shop/policy.yaml': webPolicy('web'),
    'config/settings.yaml': [settings, policy('settings', [settings], {}, inShop)],
  });
  const once = ['--once', '--repo', fleet.sandbox.repo.path];
  expect(await fleet.gitmada(['hub', ...once])).toMatchObject({ code: 0, stdout: '' });
  const kubeconfig = fleet.member('east').agentKubeconfig;
  const agent = await fleet.gitmada(['agent', ...once, '--cluster', 'east', '--kubeconfig', kubeconfig]);
  expect(agent).toMatchObject({ code: 0, stdout: '' });

  expect((await fleet.live('east', WEB)).spec.replicas).toBe(4);
  expect((await fleet.view('bindings', 'web-deployment')).status.aggregatedStatus).toMatchObject([
    { clusterName: 'east', applied: true },
    { clusterName: 'west', applied: false },
  ]);
});

test('a Deployment divided 2:1 runs, and get sums its ready replicas', async () => {
  fleet.sandbox.startHub();
  for (const name of MEMBERS) fleet.sandbox.startAgent(name);
  await webIsReady(6);

  expect((await fleet.live('east', WEB)).status.readyReplicas).toBe(4);
  expect((await fleet.live('west', WEB)).status.readyReplicas).toBe(2);
  expect((await fleet.get('deployment', 'web', '-n', 'shop')).status).toMatchObject({ replicas: 6, readyReplicas: 6 });
  expect((await fleet.get('binding', 'web-deployment', '-n', 'shop')).status.aggregatedStatus).toMatchObject([
    { clusterName: 'east', applied: true, status: { readyReplicas: 4 } },
    { clusterName: 'west', applied: true, status: { readyReplicas: 2 } },
  ]);
  expect((await fleet.gitmada(['get', 'deploy'])).stdout).toMatch(/shop +web +6\/6 +east:4,west:2/);
  expect(await bare('show', 'gitmada/work/west:works/shop/Deployment.apps/web.yaml')).toContain('replicas: 2');
});

test('once settled, nothing is applied and nothing but heartbeats is committed', async () => {
  // Reports lag behind the cluster, so first wait for a period in which none is pushed.
  await fleet.until('the reports have caught up', async () => {
    const before = await branches();
    await heartbeats(2);
    return before === (await branches());
  });
  const activity = () => Promise.all([branches(), ...MEMBERS.map((name) => fleet.agentWrites(name))]);
  const before = await activity();
  await heartbeats(3);
  expect(await activity()).toEqual(before);
});

test('renaming a file or a policy changes nothing live', async () => {
  const works = await branches('work');
  await changesNothingLive(async () => {
    const files = { 'shop/web.yaml': null, 'shop/front/site.yml': web, 'shop/policy.yaml': webPolicy('site') };
    await fleet.decided(await fleet.commit(files));
  });
  expect(await branches('work')).toBe(works);
  const { annotations } = (await fleet.view('bindings', 'web-deployment')).metadata;
  expect(annotations['propagationpolicy.karmada.io/name']).toBe('site');
});

test('an unparsable commit deletes nothing, and amending it away heals the fleet', async () => {
  await changesNothingLive(async () => {
    await fleet.decided(await fleet.commit({ 'shop/front/site.yml': 'kind: [Deployment\n', config: null }));
    const { stdout, stderr } = await fleet.gitmada(['get', 'deployments']);
    expect(stdout).toContain('east:4,west:2');
    expect(stderr).toMatch(/refuses the newest source[^]*shop\/front\/site\.yml:\d/);

    await fleet.copy.git(['checkout', 'HEAD~', '--', '.']);
    await fleet.copy.git(['commit', '--amend', '--allow-empty', '--message', 'Fixed']);
    await fleet.copy.git(['push', '--force']);
    await fleet.decided(await bare('rev-parse', 'main'));
    expect((await fleet.read()).fleet.ledger.refused).toBeUndefined();
  });
});

test('a force-push of unrelated history applies just its difference', async () => {
  await changesNothingLive(async () => {
    const root = await fleet.copy.git(['commit-tree', 'HEAD^{tree}', '-m', 'A new beginning']);
    await fleet.copy.git(['reset', '--hard', root.trim()]);
    await fleet.copy.git(['push', '--force']);
    await fleet.decided(root.trim());
  });
  const slow = configMap('settings', { mode: 'slow' }, inShop);
  await fleet.applied(await fleet.commit({ 'config/settings.yaml': [slow, policy('settings', [slow], {}, inShop)] }));
  expect((await fleet.live('west', '/api/v1/namespaces/shop/configmaps/settings')).data).toEqual({ mode: 'slow' });
});

test('an unreachable remote deletes nothing', async () => {
  await changesNothingLive(async () => {
    const logs = await Promise.all(['hub', ...MEMBERS].map(watchLog));
    await fleet.sandbox.git.pause();
    try {
      for (const logged of logs) await logged(/(Could not (list|push|fetch)[^]*){2}/);
    } finally {
      await fleet.sandbox.git.resume();
    }
  });
  await webIsReady(6);
});

test('a missing work branch deletes nothing, and the hub puts it back', async () => {
  await changesNothingLive(async () => {
    const tree = await bare('rev-parse', 'gitmada/work/east^{tree}');
    expect(await fleet.sandbox.hub.stop('SIGTERM')).toBe(0);
    const logged = await watchLog('east');
    await bare('update-ref', '-d', 'refs/heads/gitmada/work/east');
    await logged(/work branch|gitmada\/work\/east/i);
    await heartbeats(1, ['west']);
    fleet.sandbox.startHub();
    await fleet.until('it is back', async () => (await bare('rev-parse', 'gitmada/work/east^{tree}')) === tree);
  });
});

test('deleting a policy, or only the Namespace, leaves the workloads', async () => {
  await changesNothingLive(async () => {
    await fleet.applied(await fleet.commit({ 'shop/policy.yaml': null, 'shop/namespace.yaml': null }));
  });
  for (const name of MEMBERS) expect((await fleet.live(name, '/api/v1/namespaces/shop')).status.phase).toBe('Active');
  expect((await fleet.gitmada(['get', 'deployments'])).stdout).toMatch(/east:4,west:2.*policy/i);
  await fleet.applied(
    await fleet.commit({ 'shop/policy.yaml': webPolicy('web'), 'shop/namespace.yaml': namespace('shop') }),
  );
});

test('removing the only manifest of a folder removes its object', async () => {
  await fleet.applied(await fleet.commit({ config: null }));
  for (const name of MEMBERS) {
    await fleet.until(
      'it is gone',
      async () => !(await fleet.live(name, '/api/v1/namespaces/shop/configmaps/settings')),
    );
    expect(await fleet.live(name, WEB)).toBeDefined();
  }
});

test('removing a Job leaves no trace of it, even if someone orphaned its pods first', async () => {
  const forever = { pod: { 'sandbox.gitmada.io/behavior': 'run' }, completions: 2, parallelism: 2 };
  const jobs = [job('task-running', forever), job('task-finished'), job('task-orphaned', forever)];
  const JOBS = '/apis/batch/v1/namespaces/default/jobs';
  const pods = async () => (await fleet.live('east', '/api/v1/namespaces/default/pods')).items;
  const podsOf = async (task) => (await pods()).filter(({ metadata }) => metadata.labels.task === task);
  await fleet.commit({ 'tasks.yaml': [...jobs, policy('tasks', jobs, on('east'))] });
  await fleet.until('four pods run and one has finished', async () => {
    const phases = (await pods()).map(({ status }) => status.phase).sort();
    return phases.join() === 'Running,Running,Running,Running,Succeeded';
  });
  await fleet.until('get shows it', async () => (await fleet.view('jobs', 'task-finished')).status.succeeded === 1);

  await fleet.member('east').kubectl(['delete', 'job', 'task-orphaned', '--cascade=orphan', '--wait=false']);
  await fleet.until('its pods have no owner', async () => {
    return (await podsOf('task-orphaned')).filter(({ metadata }) => !metadata.ownerReferences).length >= 2;
  });
  await fleet.commit({ 'tasks.yaml': null });

  await fleet.until('no Job or pod is left', async () => {
    expect([...(await fleet.live('east', JOBS)).items, ...(await pods())].map((o) => o.metadata.name)).toEqual([]);
    return true;
  });
  await fleet.until('no Work, binding or status entry is left', async () => {
    expect(JSON.stringify([await fleet.list('works'), await fleet.list('bindings')])).not.toContain('task-');
    const { works, deletions } = (await fleet.read()).fleet.reports.get('east');
    expect(JSON.stringify([...works, deletions])).not.toContain('task-');
    return true;
  });
  expect(await bare('ls-tree', '-r', 'gitmada/work/east')).not.toContain('task-');
  expect((await fleet.get('jobs')).items).toEqual([]);

  const deletions = (await Promise.all(MEMBERS.map((name) => fleet.member(name).audit())))
    .flat()
    .filter(({ user, verb }) => user.username === 'gitmada-agent' && verb.startsWith('delete'));
  expect(deletions.map(({ objectRef }) => objectRef.name)).toContain('task-running');
  expect(deletions.filter(({ requestObject }) => !requestObject?.propagationPolicy)).toEqual([]);
});

test('what is stored equals what kubectl apply --server-side stores', async () => {
  const everything = policy('kinds', undefined, on('east'), { namespace: 'kinds' });
  const clusterWide = {
    ...policy('kinds', undefined, on('east'), {
      resourceSelectors: [{ apiVersion: '*', kind: '*', labelSelector: { matchLabels: { scope: 'cluster' } } }],
    }),
    kind: 'ClusterPropagationPolicy',
  };
  await fleet.applied(
    await fleet.commit({ 'kinds/all.yaml': MANY_KINDS, 'kinds/policy.yaml': [everything, clusterWide] }),
  );

  const file = join(fleet.copy.dir, 'kinds/all.yaml');
  // The first try fails on the object whose definition is not served yet.
  await fleet.until('kubectl has applied it', () =>
    fleet.member('west').kubectl(['apply', '--server-side', '-f', file]),
  );
  const stored = async (name) => {
    const text = await fleet.member(name).kubectl(['get', '-f', file, '-o', 'json']);
    return JSON.parse(text.replace(/: (\d{16,})/g, ': "int64 $1"')).items.map(comparable);
  };
  const [ours, theirs] = await Promise.all(MEMBERS.map(stored));
  expect(ours).toEqual(theirs);

  const byKind = Object.fromEntries(ours.map((object) => [object.kind, object]));
  expect(Object.keys(byKind).length).toBeGreaterThanOrEqual(25);
  expect(byKind.NetworkPolicy.spec.ingress[0].from).toHaveLength(2);
  expect(byKind.Deployment.spec.template.spec.volumes[0].configMap.defaultMode).toBe(0o644);
  expect(byKind.Gadget.spec).toMatchObject({ big: 'int64 9007199254740993', bare: true, quoted: 'yes' });
});

/** An object without gitmada's labels and annotations, and without the fields that differ between clusters. */
function comparable({ status, metadata, ...object }) {
  const { uid, resourceVersion, creationTimestamp, labels = {}, annotations = {}, ...rest } = metadata;
  const without = (map, pattern) => Object.fromEntries(Object.entries(map).filter(([key]) => !pattern.test(key)));
  const text = JSON.stringify({
    ...object,
    metadata: {
      ...rest,
      labels: without(labels, /^gitmada\.io\//),
      annotations: without(annotations, /^gitmada\.io\/|^deployment\.kubernetes\.io\/revision$/),
    },
  });
  return JSON.parse(text.replaceAll(uid, 'UID'));
}

test('a fresh hub with a smaller source cannot prune', async () => {
  const { path } = fleet.sandbox.repo;
  const saved = `${fleet.dir}/saved.git`;
  await fleet.sandbox.hub.stop('SIGTERM');
  await git(fleet.dir, 'clone', '--quiet', '--mirror', path, saved);
  const fresh = await fleet.sandbox.git.createRepository('fresh');
  await fleet.copy.git(['push', '--quiet', fresh.path, 'main']);
  expect((await fleet.gitmada(['hub', '--once', '--repo', fresh.path, '--path', 'clusters'])).code).toBe(0);

  const deletions = async () => (await fleet.agentWrites('east')).filter(({ verb }) => verb === 'delete');
  const before = await deletions();
  const logged = await watchLog('east');
  await git(fresh.path, 'push', '--quiet', '--force', path, 'gitmada/work/east');
  await logged(/--adopt-fleet/);
  await heartbeats(1);
  expect(await deletions()).toEqual(before);
  expect((await fleet.live('east', WEB)).status.readyReplicas).toBe(4);

  await git(saved, 'push', '--quiet', '--force', path, 'gitmada/work/east');
  fleet.sandbox.startHub();
  await fleet.until(
    'east accepts its branch again',
    async () => !(await fleet.read()).fleet.reports.get('east').refusal,
  );
});

test('a removed Cluster leaves status at once, though its agent is dead and another resource cannot render', async () => {
  const sidecar = deployment('sidecar', 2, { metadata: inShop });
  const sidecarPolicy = policy('sidecar', [sidecar], {}, inShop);
  await fleet.applied(await fleet.commit({ 'shop/sidecar.yaml': [sidecar, sidecarPolicy] }));
  await fleet.sandbox.agent('west').stop('SIGKILL');
  const unreadable = deployment('sidecar', 'several', { metadata: inShop });
  const commit = await fleet.commit({ 'clusters/west.yaml': null, 'shop/sidecar.yaml': [unreadable, sidecarPolicy] });
  await fleet.decided(commit);

  const { ledger } = (await fleet.read()).fleet;
  expect(ledger.source.commit).toBe(commit);
  const bindings = (await fleet.get('resourcebindings', '-n', 'shop')).items;
  expect(bindings.map(({ metadata }) => metadata.name)).toEqual(['sidecar-deployment', 'web-deployment']);
  expect(bindings[0].status.waits.map(({ gate }) => gate)).toContain('RenderFailed');
  for (const { spec, status } of bindings) {
    expect(namesOf(spec.clusters)).toEqual(['east']);
    expect(namesOf(status.aggregatedStatus)).toEqual(['east']);
  }
  expect((await fleet.list('clusters')).map(({ metadata }) => metadata.name)).toEqual(['east']);
  // West's last report is still in git. If it were counted, the sums would be 8 and 4.
  await fleet.until('east runs them all', async () => (await fleet.live('east', WEB)).status.readyReplicas === 6);
  await fleet.until('only east counts', async () => (await fleet.view('deploy', 'sidecar')).status.readyReplicas === 2);
  await webIsReady(6);
  expect((await fleet.live('west', WEB)).status.readyReplicas).toBe(2);
});

test('with the last Cluster removed, no clusters is a normal result', async () => {
  await fleet.decided(await fleet.commit({ clusters: null, 'shop/sidecar.yaml': null }));
  const { spec, status } = await fleet.get('binding', 'web-deployment', '-n', 'shop');
  expect(spec.clusters).toEqual([]);
  expect(status.aggregatedStatus).toEqual([]);
  expect(status.conditions[0]).toMatchObject({ type: 'Scheduled', status: 'False', reason: 'NoClusterFit' });
  expect((await fleet.get('deployment', 'web', '-n', 'shop')).status.readyReplicas ?? 0).toBe(0);
  await heartbeats(1, ['east']);
  expect((await fleet.live('east', WEB)).status.readyReplicas).toBe(6);
});

test('SIGTERM stops the daemons cleanly, and they logged only JSON, without the token', async () => {
  for (const daemon of [fleet.sandbox.hub, fleet.sandbox.agent('east')]) {
    expect(await daemon.stop('SIGTERM')).toBe(0);
    const lines = (await daemon.log()).trim().split('\n');
    expect(lines.map((line) => JSON.parse(line).msg).at(-1)).toBe('Stopped');
  }
  const logs = join(fleet.dir, 'logs');
  for (const file of readdirSync(logs)) {
    expect(readFileSync(join(logs, file), 'utf8')).not.toContain(fleet.sandbox.repo.token);
  }
  await bare('fsck', '--strict');
});
