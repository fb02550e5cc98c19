// The built hub, real git, real SOPS and a real Alertmanager.
import { beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { builtScript } from '../../src/sandbox/built-script.js';
import { reservePorts } from '../../src/sandbox/ports.js';
import { environmentWithout, startDaemon } from '../../src/sandbox/process.js';
import { temporaryFolder } from '../git/fixtures.js';
import { samplesOf } from '../hub/promtool.js';
import { HubRig } from '../hub/rig.js';
import { gitmada } from '../support/gitmada.js';
import { cluster, clusterPolicy, deployment, yamlOf } from '../support/manifests.js';
import { everyObject, formsOf, keyring, secret } from '../support/secrets.js';
import { tool } from '../support/tools.js';
import { startReceiver } from './receiver.js';
import { notifier } from './rig.js';

const FOLDER = temporaryFolder();
const programs = {};
const keys = keyring(FOLDER, programs);
const MARK = 'hook-s3cret-path';
const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 200 });

beforeAll(async () => {
  for (const name of ['sops', 'age-keygen', 'prometheus-alertmanager']) programs[name] = await tool(name);
}, 600_000);

function start(name, program, args) {
  const daemon = startDaemon(program, args, { logFile: `${FOLDER}/${name}.log`, env: environmentWithout('GITMADA_') });
  onTestFinished(() => daemon.stop('SIGKILL'));
  return daemon;
}

async function freePort() {
  const ports = await reservePorts();
  onTestFinished(() => ports.release());
  return ports.apiServer;
}

/** Pages of the namespace shop go to `/shop`, and all others to `/rest`. */
async function startAlertmanager(pager) {
  const receivers = ['shop', 'rest'].map((name) => ({ name, webhook_configs: [{ url: `${pager}/${name}` }] }));
  const routes = [{ matchers: ['namespace="shop"'], receiver: 'shop' }];
  const route = {
    receiver: 'rest',
    group_by: ['alertname', 'namespace'],
    group_wait: '200ms',
    group_interval: '500ms',
    routes,
  };
  const address = `127.0.0.1:${await freePort()}`;
  start('alertmanager', programs['prometheus-alertmanager'], [
    `--config.file=${keys.write('alertmanager.yaml', JSON.stringify({ route, receivers }))}`,
    `--storage.path=${FOLDER}/data`,
    `--web.listen-address=${address}`,
    '--cluster.listen-address=',
  ]);
  await eventually(async () => expect((await fetch(`http://${address}/-/ready`)).status).toBe(200));
  return `http://${address}`;
}

it('pages through Alertmanager by namespace and resolves, while another receiver fails, and leaks no URL', async () => {
  const pager = await startReceiver();
  const broken = await startReceiver((request, response) => response.writeHead(404).end(JSON.stringify(request)));
  const chat = await startReceiver();
  keys.write('pager.url', `${await startAlertmanager(pager.url)}\n`);
  keys.write('chat.url', `${chat.url}/${MARK}\r\n`);
  const rig = await HubRig.create({ usesGit: 'whenNeeded', time: Date.now() });
  const apps = ['shop/web', 'shop/cart', 'data/db'].map((each) => each.split('/'));
  await rig.forceFiles('refs/heads/main', {
    'secret.yaml': keys.encrypt(secret('teams', { url: `${broken.url}/${MARK}` }, { type: 'gitmada.io/notifier' })),
    'all.yaml': yamlOf(
      cluster('a', {
        annotations: { 'gitmada.io/heartbeat': '1h', 'gitmada.io/age-recipients': keys.key('a').recipient },
      }),
      clusterPolicy('everything'),
      apps.map(([namespace, name]) => deployment(name, 1, { metadata: { namespace } })),
      notifier('pager', { type: 'Alertmanager', events: ['WorkloadFailed'] }),
      notifier('chat', { type: 'Slack', events: ['WorkloadFailed', 'WorkloadRecovered'] }),
      notifier('teams', { type: 'Teams', hubFiles: undefined, secretRef: { name: 'teams' } }),
    ),
  });
  const flags = ['hub', '--repo', rig.path, '--notifier-dir', FOLDER, '--age-key-file', keys.key('hub').file];
  const listen = `127.0.0.1:${await freePort()}`;
  const hub = start('hub', process.execPath, [
    builtScript('cli/main.js'),
    ...flags,
    '--interval',
    '1s',
    '--listen',
    listen,
  ]);
  const pages = () =>
    pager.requests.map(({ path, body }) => {
      const { status, alerts } = JSON.parse(body);
      return `${path} ${status} ${alerts.map(({ labels }) => labels.name ?? labels.alertname).sort()}`;
    });
  const said = () => chat.requests.map(({ body }) => JSON.parse(body).text);
  await eventually(() =>
    expect([pages(), said()]).toEqual([
      ['/rest firing GitmadaNotifierReady'],
      ['Notifier chat works. No problem is open'],
    ]),
  );

  const { works } = await rig.work('a');
  expect(works.size).toBe(apps.length);
  const failure = { applied: true, health: 'Unhealthy', reason: 'ProgressDeadlineExceeded', message: 'No progress' };
  await rig.report('a', { works: new Map([...works].map(([key, { id }]) => [key, { work: id, ...failure }])) });
  await eventually(() => expect(pages().slice(1).sort()).toEqual(['/rest firing db', '/shop firing cart,web']));
  expect(JSON.parse(pager.requests.find(({ body }) => body.includes('"db"')).body).alerts).toMatchObject([
    {
      labels: {
        alertname: 'GitmadaWorkloadFailed',
        severity: 'critical',
        cluster: 'a',
        namespace: 'data',
        kind: 'Deployment',
      },
      annotations: {
        description: 'No pod is ready: No progress',
        next_step: 'Run: gitmada explain deployment/db -n data',
      },
    },
  ]);
  const metrics = await (await fetch(`http://${listen}/metrics`)).text();
  expect(samplesOf(metrics)).toMatchObject({
    'gitmada_hub_notifier_failing{notifier="teams"}': 1,
    'gitmada_hub_notifier_failing{notifier="pager"}': 0,
  });
  await eventually(async () => expect(await hub.log()).toMatch(/"chat".*"WorkloadFailed".*Sent a notification/));
  expect(await hub.stop('SIGTERM')).toBe(0);

  await rig.report('a');
  const again = await gitmada([...flags, '--once']);
  await eventually(() => expect(pages().slice(3).sort()).toEqual(['/rest resolved db', '/shop resolved cart,web']));
  expect(said().slice(1)).toEqual(['3 Deployments are failing on a', '3 Deployments have recovered on a']);
  expect(broken.requests[0].path).toBe(`/${MARK}`);

  const status = await gitmada(['status', '--repo', rig.path]);
  expect(status.stderr).toContain('warning: Notifier teams cannot deliver. The receiver answered HTTP 404');
  const shown = [
    await hub.log(),
    again.stdout,
    again.stderr,
    status.stdout,
    status.stderr,
    metrics,
    everyObject(rig.path),
  ].join();
  expect(await hub.log()).toContain('Could not send a notification');
  expect([...formsOf(MARK), broken.url, chat.url].filter((form) => shown.includes(form))).toEqual([]);
});
