import { describe, expect, it } from 'vitest';
import { ObjectStore } from '../../../src/git/object-store.js';
import { deletionsToApprove } from '../../../src/review/deletions-to-approve.js';
import { writeLedger } from '../../../src/state/ledger-branch.js';
import { projectLedger } from '../../../src/state/projection.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { approval, cluster, on, policy } from '../../support/manifests.js';

const claim = (storageClassName, annotations: object = { 'gitmada.io/recreate': 'true' }) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'data', namespace: 'default', annotations },
  spec: { storageClassName },
});
const base = [cluster('a'), cluster('b'), policy('all', [claim('')])];
const approved = (name = 'yes') => approval(name, { resources: [claim('')] });
const WAITS = ['HeldDeletion/Recreate on a,b'];

async function fleetWith(object) {
  const fleet = new InMemoryFleet();
  await fleet.commit(...base, object);
  fleet.reportHealthy('a', 'b');
  return fleet;
}

function refuse(fleet, name, uid, reason = 'NeedsApproval') {
  fleet.report(name, { about: () => ({ applied: false, reason, message: 'Needs approval.', immutableUid: uid }) });
  fleet.decide();
}

/** What the cluster's work branch allows its agent to recreate. */
function sentTo({ ledger, now }, name) {
  const store = new ObjectStore();
  writeLedger(store, ledger, { previous: undefined, now });
  const settings = store.readTree(projectLedger(store, ledger).get(name)).find((each) => each.name === 'settings.json');
  return JSON.parse(store.readBlob(settings.oid).toString()).recreate;
}

const workOf = (fleet) => fleet.binding('data').target[0].work;

describe('recreating a claim', () => {
  it('waits for an approval, which covers the reported objects and is spent once the Work is applied', async () => {
    const fleet = await fleetWith(claim('slow'));
    await fleet.commit(...base, claim('fast'));
    expect(fleet.waits('data')).toEqual(WAITS);
    expect(fleet.manifest('a', 'data').spec.storageClassName).toBe('fast');
    expect(deletionsToApprove({ before: fleet.ledger, decision: fleet.decision } as any).resources).toHaveLength(1);
    expect(sentTo(fleet, 'a')).toBeUndefined();

    refuse(fleet, 'a', 'uid-a');
    const work = workOf(fleet);
    await fleet.commit(...base, claim('fast'), approved());
    expect(fleet.waits('data')).toEqual([]);
    expect([sentTo(fleet, 'a'), sentTo(fleet, 'b')]).toEqual([[{ work, uid: 'uid-a' }], [{ work }]]);

    fleet.reportHealthy('a');
    expect([sentTo(fleet, 'a'), sentTo(fleet, 'b')]).toEqual([undefined, [{ work }]]);
    refuse(fleet, 'a', 'replacement');
    expect(fleet.waits('data')).toEqual(['HeldDeletion/Recreate on a']);
  });

  it('takes an approval that is committed with the change, and does not carry it to a later edit or back', async () => {
    const fleet = await fleetWith(claim('slow'));
    await fleet.commit(...base, claim('fast'), approved());
    expect([fleet.waits('data'), sentTo(fleet, 'a')]).toEqual([[], [{ work: workOf(fleet) }]]);
    for (const later of ['faster', 'fast']) {
      await fleet.commit(...base, claim(later), approved());
      expect([fleet.waits('data'), sentTo(fleet, 'a')]).toEqual([WAITS, undefined]);
    }
  });

  it('takes an approval that is committed with a change whose effect only the cluster knows', async () => {
    const sized = (storage) => ({ ...claim(''), spec: { resources: { requests: { storage } } } });
    const fleet = await fleetWith(sized('3Gi'));
    await fleet.commit(...base, sized('2Gi'), approved());
    expect(sentTo(fleet, 'a')).toEqual([{ work: workOf(fleet) }]);
    fleet.reportHealthy('a', 'b');
    expect(sentTo(fleet, 'a')).toBeUndefined();

    // This approval is for the deletion on b.
    const onlyA = policy('all', [claim('')], on('a'));
    await fleet.commit(cluster('a'), cluster('b'), onlyA, sized('1Gi'), approved('move'));
    expect(sentTo(fleet, 'a')).toBeUndefined();
  });

  it('asks again if the agent has seen the approval, and finds another object', async () => {
    const fleet = await fleetWith(claim('slow'));
    await fleet.commit(...base, claim('fast'), approved());
    refuse(fleet, 'a', 'put-there-by-hand');
    expect([fleet.waits('data'), sentTo(fleet, 'a')]).toEqual([['HeldDeletion/Recreate on a'], undefined]);
  });

  it('keeps the approval while an agent that has seen it has yet to act on the approved object', async () => {
    const fleet = await fleetWith(claim('slow'));
    await fleet.commit(...base, claim('fast'));
    refuse(fleet, 'a', 'uid-a');
    await fleet.commit(...base, claim('fast'), approved());
    refuse(fleet, 'a', 'uid-a');
    expect([fleet.waits('data'), sentTo(fleet, 'a')]).toEqual([[], [{ work: workOf(fleet), uid: 'uid-a' }]]);
  });

  it('is not covered by an approval that came before the change', async () => {
    const fleet = await fleetWith(claim('slow'));
    await fleet.commit(...base, claim('slow'), approved());
    await fleet.commit(...base, claim('fast'), approved());
    expect([fleet.waits('data'), sentTo(fleet, 'a')]).toEqual([WAITS, undefined]);
  });

  it('can be approved for one cluster, in the commit that adds the annotation after a failure', async () => {
    const fleet = await fleetWith(claim('slow', {}));
    await fleet.commit(...base, claim('fast', {}));
    for (const name of ['a', 'b']) refuse(fleet, name, `uid-${name}`, 'ApplyFailed');
    expect(fleet.waits('data')).toEqual([]);
    await fleet.commit(...base, claim('fast'), approval('yes', { clusters: ['a'] }));
    expect(fleet.waits('data')).toEqual(['HeldDeletion/Recreate on b']);
    expect(sentTo(fleet, 'a')).toEqual([{ work: workOf(fleet), uid: 'uid-a' }]);
  });

  it('ends with a revert, and is never offered for a kept claim', async () => {
    const fleet = await fleetWith(claim('slow'));
    await fleet.commit(...base, claim('fast'));
    for (const name of ['a', 'b']) refuse(fleet, name, 'uid');
    await fleet.commit(...base, claim('slow'));
    expect(fleet.waits('data')).toEqual([]);
    fleet.reportHealthy('a', 'b');
    await fleet.commit(...base, claim('fast', { 'gitmada.io/recreate': 'true', 'helm.sh/resource-policy': 'keep' }));
    expect(fleet.waits('data')).toEqual([]);
  });

  it('keeps an approval for a cluster that a Rollout has not reached', async () => {
    const staged = {
      apiVersion: 'gitmada.io/v1alpha1',
      kind: 'Rollout',
      metadata: { name: 'waves' },
      spec: {
        resourceSelectors: [{ apiVersion: 'v1', kind: 'PersistentVolumeClaim' }],
        stages: [{ targetCluster: { clusterNames: ['a'] } }, {}],
      },
    };
    const fleet = await fleetWith(claim('slow'));
    await fleet.commit(...base, staged, claim('slow'));
    fleet.reportHealthy('a', 'b');
    await fleet.commit(...base, staged, claim('fast'), approved());
    const grant = [{ work: workOf(fleet) }];
    expect([sentTo(fleet, 'a'), sentTo(fleet, 'b')]).toEqual([grant, undefined]);
    fleet.reportHealthy('a');
    expect([sentTo(fleet, 'a'), sentTo(fleet, 'b')]).toEqual([undefined, grant]);
  });
});
