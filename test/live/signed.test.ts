import { chmodSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { generateSigningKey } from '../../src/crypto/ssh-keys.js';
import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { openRemote } from '../../src/git/open.js';
import { reservePorts } from '../../src/sandbox/ports.js';
import { LEDGER_REF, STATE_REF, heartbeatRef, statusRef, workRef } from '../../src/state/refs.js';
import { git } from '../git/fixtures.js';
import { expectNoTrace, useKeys } from '../secrets/keys.js';
import { base64, secret } from '../support/secrets.js';
import { LiveFleet } from '../support/live-fleet.js';
import { cluster, policy } from '../support/manifests.js';

const { key, encrypt, write } = useKeys();
const [hub1, hub2, agent1, agent2] = Array.from({ length: 4 }, () => generateSigningKey('test'));
const [WORK, STATUS, HEARTBEAT] = [workRef, statusRef, heartbeatRef].map((refOf) => refOf('edge'));
const listed = (...keys) => keys.map(({ publicKey }) => publicKey).join('\n');
let fleet, state, hub, agent, hubArgs, prefix;

beforeAll(async () => {
  fleet = await LiveFleet.start(['edge'], { start: { hub: false, agents: false } });
  state = await fleet.sandbox.git.createRepository('state');
  // The source names the state repository by its URL, and the test reads both from disk.
  fleet.reader = new FleetReader(
    Object.assign(openRemote(fleet.sandbox.repo.path), { open: () => openRemote(state.path) }),
  );
  prefix = ['--credential-prefix', new URL(state.url).origin];
}, 600_000);
afterAll(() => fleet?.stop());

const edge = (age, ...keys) => ({
  'clusters/edge.yaml': cluster('edge', {
    annotations: {
      'gitmada.io/state-repo': state.url,
      'gitmada.io/heartbeat': '2s',
      'gitmada.io/age-recipients': key(age).recipient,
      ...(keys.length > 0 && { 'gitmada.io/agent-keys': listed(...keys) }),
    },
  }),
});
const db = (password, to) => ({ 'db.yaml': encrypt(secret('db', { password }), { to: [to] }) });
const report = async () => (await fleet.read()).fleet.reportOf('edge');
const password = async () => (await fleet.live('edge', '/api/v1/namespaces/default/secrets/db'))?.data.password;

async function arrives(value, files) {
  await fleet.applied(await fleet.commit(files));
  await fleet.until(`the Secret holds ${value}`, async () => (await password()) === base64(value));
}

/** Waits until stock git, knowing this key alone, accepts each tip. */
async function signedBy({ publicKey }, ...refs) {
  const signers = `gpg.ssh.allowedSignersFile=${write('allowed', `* ${publicKey}\n`)}`;
  for (const ref of refs) {
    const { path } = ref === LEDGER_REF ? fleet.sandbox.repo : state;
    await fleet.until(`git accepts ${ref}`, () => git(path, '-c', signers, 'verify-commit', ref).then(() => true));
  }
}

test('signing is turned on in a running fleet', async () => {
  const hubBase = [...prefix, '--age-key-file', write('hub.age', key('hub').text)];
  const agentBase = ['--repo', state.url, '--age-key-file', write('agent.age', key('edge').text)];
  await fleet.commit({ ...edge('edge'), 'policy.yaml': policy('all') });
  hub = fleet.sandbox.startHub(hubBase);
  agent = fleet.sandbox.startAgent('edge', agentBase);
  await arrives('one', db('one', 'hub'));

  await Promise.all([hub.stop(), agent.stop()]);
  const signing = [...hubBase, '--signing-key', write('hub.sign', hub1.privateText)];
  const unsigned = await git(fleet.sandbox.repo.path, 'rev-parse', LEDGER_REF);
  expect(await fleet.gitmada(['hub', '--once', ...signing, '--trust-ledger', unsigned])).toMatchObject({ code: 0 });
  await signedBy(hub1, LEDGER_REF, WORK);

  const pinned = ['--hub-keys', write('hub-keys', listed(hub1))];
  hub = fleet.sandbox.startHub((hubArgs = [...signing, ...pinned]));
  agent = fleet.sandbox.startAgent('edge', [
    ...agentBase,
    ...pinned,
    '--signing-key',
    write('agent.sign', agent1.privateText),
  ]);
  await signedBy(agent1, STATUS, HEARTBEAT);
  await arrives('two', { ...edge('edge', agent1), ...db('two', 'hub') });
});

test('every key rotates under running daemons', async () => {
  write('hub-keys', listed(hub1, hub2));
  write('hub.age', key('hub-2').text + key('hub').text);
  write('agent.age', key('edge').text + key('edge-2').text);
  await arrives('three', { ...edge('edge-2', agent1, agent2), ...db('three', 'hub-2') });

  write('hub.sign', hub2.privateText);
  write('agent.sign', agent2.privateText);
  await signedBy(hub2, LEDGER_REF, WORK);
  await signedBy(agent2, STATUS, HEARTBEAT);

  write('hub-keys', listed(hub2));
  write('hub.age', key('hub-2').text);
  write('agent.age', key('edge-2').text);
  await arrives('four', { ...edge('edge-2', agent2), ...db('four', 'hub-2') });
  expect([hub.running, agent.running]).toEqual([true, true]);
  expect((await hub.log()) + (await agent.log())).not.toMatch(/Refused|UnreadableReport|no trusted hub/);
});

test('a work commit under the retired key is refused, reported and then repaired', async () => {
  await hub.stop();
  const keyFile = write('retired', hub1.privateText);
  chmodSync(keyFile, 0o600);
  const message = await git(state.path, 'log', '-1', '--format=%B', WORK);
  const signer = ['-c', 'gpg.format=ssh', '-c', `user.signingKey=${keyFile}`];
  const forged = await git(state.path, ...signer, 'commit-tree', '-S', '-p', WORK, '-m', message, `${WORK}~^{tree}`);
  await git(state.path, 'update-ref', WORK, forged);

  const refusal = await fleet.until('the agent refuses it', async () => (await report()).refusal);
  expect(refusal).toMatchObject({ commit: forged, reason: 'UntrustedKey' });
  expect((await fleet.gitmada(['status', ...prefix])).stdout).toContain('not listed');
  expect(await password()).toBe(base64('four'));

  hub = fleet.sandbox.startHub(hubArgs);
  await signedBy(hub2, WORK);
  await fleet.until('the refusal is over', async () => !(await report()).refusal);
  expect(await hub.log()).toContain('no trusted hub');
});

test('the running agent moves to the gateway, where its Secret stays sealed', async () => {
  const ports = await reservePorts();
  onTestFinished(() => ports.release());
  const address = `127.0.0.1:${ports.apiServer}`;
  await hub.stop();
  hub = fleet.sandbox.startHub([...hubArgs, '--gateway', address]);
  const files = edge('edge-2', agent2);
  delete files['clusters/edge.yaml'].metadata.annotations['gitmada.io/state-repo'];
  const spec = { gateway: `http://${address}` };
  await fleet.commit({
    ...files,
    'fleet.yaml': { apiVersion: 'gitmada.io/v1alpha1', kind: 'Fleet', metadata: { name: 'fleet' }, spec },
  });
  await fleet.until('the old refs are gone', async () => !(await git(state.path, 'for-each-ref')).includes('/edge'));

  await arrives('through-the-gateway', db('through-the-gateway', 'hub-2'));
  const history = await git(fleet.sandbox.repo.path, 'log', '--patch', STATE_REF);
  expect(history).toContain('clusters/edge/work/');
  expectNoTrace(['through-the-gateway'], { history });
  expect(agent.running).toBe(true);
});
