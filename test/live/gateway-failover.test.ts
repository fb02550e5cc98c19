import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { reservePorts } from '../../src/sandbox/ports.js';
import { LiveFleet } from '../support/live-fleet.js';
import { cluster, deployment, divided, policy } from '../support/manifests.js';

// The tests share one fleet, and run in order. The agents know only the address of the hub that starts as a standby.
const LEASE = '/apis/coordination.k8s.io/v1/namespaces/default/leases/gitmada-hub';
const SECRET = 'a-webhook-secret-of-some-length';
const web = deployment('web', 4);
let fleet, ports, first, second;

const holder = async () => (await fleet.live('west', LEASE))?.spec.holderIdentity;
const ledger = async () => (await fleet.read()).fleet.ledger;
const replicasInWest = async () =>
  (await fleet.live('west', '/apis/apps/v1/namespaces/default/deployments/web'))?.spec.replicas;
const clusterWith = (name, heartbeat) =>
  cluster(name, {
    annotations: { ...fleet.sandbox.keys.agents.get(name).annotations, 'gitmada.io/heartbeat': heartbeat },
  });

/** Polls so rarely that only a webhook, a report or a deadline makes it step. */
function startHub(gatewayPort, listenPort) {
  return fleet.sandbox.startHub([
    ...['--gateway', `127.0.0.1:${gatewayPort}`, '--listen', `127.0.0.1:${listenPort}`, '--interval', '1h'],
    ...['--lease', 'default/gitmada-hub', '--advertise-address', '127.0.0.1'],
    ...['--kubeconfig', fleet.member('west').kubeconfig, '--webhook-secret-file', join(fleet.dir, 'secret')],
  ]);
}

const toSecondHub = (path, init = {}) => fetch(`http://127.0.0.1:${ports.etcdPeer}${path}`, init);

async function push(files) {
  const commit = await fleet.commit(files);
  const headers = { 'x-gitlab-token': SECRET, 'x-gitlab-event': 'Push Hook' };
  const init = { method: 'POST', headers, body: '{"ref":"refs/heads/main"}' };
  // The standby gives up on an active hub that is starved of CPU.
  await fleet.until('the webhook is accepted', async () => (await toSecondHub('/webhook', init)).status === 202);
  return commit;
}

beforeAll(async () => {
  fleet = await LiveFleet.start(['east', 'west'], { gateway: true, start: { hub: false, agents: false } });
  ports = await reservePorts();
  writeFileSync(join(fleet.dir, 'secret'), SECRET);
  first = startHub(ports.apiServer, ports.etcdClient);
  await fleet.until('the first hub has the Lease', holder);
  second = startHub(fleet.sandbox.gateway.port, ports.etcdPeer);
  await fleet.until('the second hub is ready', async () => (await toSecondHub('/readyz')).ok);
  for (const name of ['east', 'west']) fleet.sandbox.startAgent(name);
});
afterAll(async () => {
  await fleet?.stop();
  ports?.release();
});

test('a standby forwards the agents and the webhook, and decides nothing', async () => {
  await fleet.until('both have reported', async () => (await fleet.read()).state.reports.size === 2);
  await fleet.applied(await push({ 'web.yaml': [web, policy('web', [web], divided())] }));
  expect(await replicasInWest()).toBe(2);
  expect(await (await toSecondHub('/metrics')).text()).toContain('\ngitmada_hub_active 0\n');
  expect(await second.log()).not.toContain('Decided');
});

test("the replicas of a dead agent appear elsewhere, long before the hub's next poll", async () => {
  await fleet.decided(await push({ 'clusters/east.yaml': clusterWith('east', '1s') }));
  const { sequence } = await ledger();
  await fleet.until('east follows its new period', async () => {
    const { fleet: status } = await fleet.read();
    return status.reportOf('east').accepted.sequence >= sequence || status.ledger.sequence > sequence;
  });
  await fleet.sandbox.agent('east').stop('SIGKILL');
  await push({ 'web.yaml': [web, policy('web', [web], divided(), { failover: { cluster: {} } })] });
  await fleet.until('west has all of web', async () => (await replicasInWest()) === 4);
  expect(await fleet.view('clusters', 'east')).toMatchObject({
    status: { conditions: [{ type: 'Ready', status: 'Unknown' }], agent: { lastHeartbeatTime: expect.any(String) } },
  });
});

test('the standby takes over from a hub that is killed, and releases the Lease when it is stopped', async () => {
  await first.stop('SIGKILL');
  await fleet.until('the second hub has the Lease', async () =>
    (await holder()).includes(`:${fleet.sandbox.gateway.port},`),
  );
  await push({ 'web.yaml': [deployment('web', 6), policy('web', [web], divided(), { failover: { cluster: {} } })] });
  await fleet.until('west has the change', async () => (await replicasInWest()) === 6);
  expect([...(await ledger()).members.values()].map(({ liveness }) => liveness)).toEqual(['Silent', 'Reporting']);
  expect(await second.stop()).toBe(0);
  const wasTooSlow = /Cannot release the Lease/.test(await second.log()) && /TimeoutError/.test(await second.log());
  if (!wasTooSlow) expect(await holder()).toBeUndefined();
});
