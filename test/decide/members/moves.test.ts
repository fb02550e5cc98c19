import { describe, expect, it } from 'vitest';
import { ClusterSet } from '../../../src/api/ledger/cluster-set.js';
import { GATEWAY_REPO } from '../../../src/api/protocol/cluster-access.js';
import { nextMembers } from '../../../src/decide/members/members.js';
import { clustersSharingRepository } from '../../../src/decide/render/sealable.js';
import { repoMoves } from '../../../src/review/plan/repo-moves.js';
import { moveWaits } from '../../../src/status/features/moves.js';
import { checkMoves } from '../../../src/status/wait/check-moves.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, job, policy } from '../../support/manifests.js';
import { secret } from '../../support/secrets.js';

const KEY = `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI${'A'.repeat(43)}`;
const [URL, STATE] = ['https://gateway.example.com', 'https://git.example.com/state.git'];
const settings = (spec) => ({ apiVersion: 'gitmada.io/v1alpha1', kind: 'Fleet', metadata: { name: 'fleet' }, spec });
const signed = (name, annotations = {}) =>
  cluster(name, { annotations: { 'gitmada.io/agent-keys': KEY, ...annotations } });
const codes = (fleet) => fleet.decision.diagnostics.map(({ code }) => code);

/** A fleet whose cluster `a` has reported, and has then been offered the gateway. */
async function offered(objects = [], a = signed('a')) {
  const fleet = new InMemoryFleet();
  await fleet.commit(settings({ stateRepo: STATE }), a, policy('all'), ...objects);
  fleet.reportHealthy('a');
  const before = fleet.ledger;
  await fleet.commit(settings({ stateRepo: STATE, gateway: URL }), a, policy('all'), ...objects);
  return Object.assign(fleet, { before });
}

function answer(fleet, header = {}, about = undefined) {
  fleet.report('a', { about });
  fleet.reports.set('a', { ...fleet.reports.get('a'), move: { url: URL }, ...header });
}

/** The member as a hub that has looked at the new repository would decide it. */
function next(fleet, evidence = {}) {
  const moveEvidence = new Map([['a', { canReadTarget: true, ...evidence }]]);
  const grants = { forget: new Set(), clusters: new Set(), keepWorkloads: new Set() };
  return nextMembers({ ...fleet, source: fleet.loaded.source, moveEvidence, grants, repo: '' }).get('a');
}

const reasons = (fleet) => moveWaits(fleet.ledger, fleet.reports).map(({ reason }) => reason);

describe('a cluster that is offered the gateway', () => {
  it.each([
    ['MoveNeedsUpgrade', { features: undefined, move: undefined }],
    ['MoveAwaitsAgent', { move: undefined }],
    ['MoveAwaitsAgent', { move: { url: 'https://earlier.example.com' } }],
    ['MoveBlocked', { move: { url: URL, problem: 'No route.' } }],
  ])('stays for %s', async (reason, header) => {
    const fleet = await offered();
    answer(fleet, header);
    expect([next(fleet).stateRepo, reasons(fleet)]).toEqual([STATE, [reason]]);
    expect(checkMoves(fleet.status, ClusterSet.of(['a'])).outcome).toBe('Waiting');
  });

  it('is switched only on a fresh answer to this offer', async () => {
    const fleet = await offered();
    const { accepted } = fleet.reports.get('a');
    answer(fleet, { accepted });
    expect(next(fleet).stateRepo).toBe(STATE);
    answer(fleet);
    expect(next(fleet, { canReadTarget: false })).toMatchObject({ stateRepo: STATE, move: { isUnreadable: true } });
    fleet.heartbeatStates.set('a', { unconfirmed: true });
    expect(next(fleet).stateRepo).toBe(STATE);
    fleet.heartbeatStates.clear();
    expect(next(fleet)).toMatchObject({ stateRepo: GATEWAY_REPO, heartbeatSeconds: 60, movedFrom: { repo: STATE } });
  });

  it('stays until each Job is claimed, unless its old branch is closed first', async () => {
    const fleet = await offered([job('j')]);
    answer(fleet);
    expect([next(fleet).stateRepo, reasons(fleet)]).toEqual([STATE, ['MoveAwaitsJob']]);
    expect(next(fleet, { isAgentWaiting: true }).movedFrom.mustClose).toBe(true);
    answer(fleet, {}, ({ share }) => ({ share: { id: share.id, state: 'Claimed', uid: 'u' } }));
    expect(next(fleet).movedFrom).toMatchObject({ mustClose: undefined, lastAccepted: undefined });
  });

  it('never moves without a key, and validate says so', async () => {
    const fleet = await offered([], cluster('a', { annotations: { 'gitmada.io/move': 'Now' } }));
    expect([next(fleet).stateRepo, reasons(fleet)]).toEqual([STATE, ['MoveNeedsKeys']]);
    expect(codes(fleet)).toContain('GatewayNeedsKeys');
    expect(repoMoves(fleet.before, fleet.ledger, fleet.reports)).toMatchObject([
      { clusters: ['a'], reason: 'ClusterMoves', message: expect.stringContaining(`from ${STATE} to the gateway`) },
      { clusters: ['a'], reason: 'MoveNeedsKeys' },
    ]);
  });

  it('stays where it is if it leaves the fleet, or the move is called off', async () => {
    for (const rest of [
      [settings({ stateRepo: STATE, gateway: URL })],
      [settings({ stateRepo: STATE }), signed('a')],
    ]) {
      const fleet = await offered([job('j')]);
      answer(fleet);
      await fleet.commit(...rest, signed('b'), policy('all'), job('j'));
      expect([fleet.ledger.members.get('a').stateRepo, reasons(fleet)]).toEqual([STATE, []]);
    }
  });

  it('keeps its period when its repository empties', async () => {
    const fleet = new InMemoryFleet();
    await fleet.commit(settings({ pushesPerMinute: 1 }), signed('a'), signed('b'));
    const moved = signed('b', { 'gitmada.io/state-repo': STATE });
    await fleet.commit(settings({ pushesPerMinute: 1, gateway: URL }), signed('a'), moved, signed('new'));
    const periods = [...fleet.ledger.members.values()].map(({ stateRepo, heartbeatSeconds }) => [
      stateRepo,
      heartbeatSeconds,
    ]);
    expect(periods).toEqual([
      [undefined, 320],
      [STATE, 160],
      [GATEWAY_REPO, 8],
    ]);
  });
});

describe('a plain Secret for clusters without age keys', () => {
  it('is not held through the gateway, where no cluster reads another', async () => {
    const fleet = new InMemoryFleet();
    await fleet.commit(settings({ gateway: URL }), signed('a'), signed('b'), policy('all'), secret('db', { a: 'b' }));
    expect(fleet.placed('db')).toEqual({ a: true, b: true });
    expect(clustersSharingRepository([...fleet.ledger.members.values()]).names).toEqual([]);
  });

  it.each([
    ['is about to move in', { stateRepo: GATEWAY_REPO, move: { to: STATE } }],
    ['has just left', { stateRepo: GATEWAY_REPO, movedFrom: { repo: STATE } }],
  ])('is not safe in a repository where another cluster %s', (_, b) => {
    expect(
      clustersSharingRepository([
        { name: 'a', stateRepo: STATE },
        { name: 'b', ...b },
      ]).names,
    ).toEqual(['a']);
  });

  it('is not safe for the last cluster in a repository that others could read', async () => {
    const fleet = new InMemoryFleet();
    await fleet.commit(settings({ stateRepo: STATE }), signed('a'), signed('b'));
    await fleet.commit(settings({ stateRepo: STATE, gateway: URL }), signed('a'), signed('b'));
    expect(clustersSharingRepository([fleet.ledger.members.get('a')]).names).toEqual(['a']);
  });
});

it.each([
  ['http://gateway.example.com', true],
  ['http://127.0.0.1.example.com', true],
  ['http://127.0.0.1:8443', false],
  ['http://[::1]:8443', false],
  ['HTTPS://gateway.example.com', false],
])('whether %s is not encrypted: %s', async (gateway, isWarned) => {
  const fleet = new InMemoryFleet();
  await fleet.commit(settings({ gateway }), signed('a'));
  expect(codes(fleet).includes('GatewayNotEncrypted')).toBe(isWarned);
});
