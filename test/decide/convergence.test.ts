import { describe, expect, it } from 'vitest';
import type { Ledger } from '../../src/api/ledger/ledger.js';
import { decide } from '../../src/decide/decide.js';
import { emptyLedger } from '../../src/decide/ledger/empty.js';
import { sameLedger } from '../../src/decide/ledger/equality.js';
import { inputsFrom } from '../../src/fleet/inputs-from.js';
import { load, rollout } from '../review/plan-rig.js';
import { cluster, configMap, deployment, on, policy } from '../support/manifests.js';

/** `web` fits nowhere, so placement repeats. Its replica count differs on each of the first `changes` reads. */
async function decideWithChanges(changes) {
  const web = deployment('web', 1);
  const { usable } = await load(cluster('a'), web, policy('web', [web], on('gone')));
  let reads = 0;
  const interpreter = {
    ...usable.interpreter,
    at: () => interpreter,
    replicas: (manifest) => ({ ...usable.interpreter.replicas(manifest), count: Math.min(++reads, changes) }),
  };
  const { converged, diagnostics } = decide(inputsFrom('offline', { ...usable, interpreter }, 0));
  return { converged, warns: diagnostics.some(({ code }) => code === 'NotConverged') };
}

describe('a decision', () => {
  it('has converged once a round changes nothing', async () => {
    expect(await decideWithChanges(2)).toEqual({ converged: true, warns: false });
  });

  it('has converged for a new fleet whose Rollout waits for a report', async () => {
    const { usable } = await load(cluster('a'), configMap('app'), policy('all'), rollout('a'));
    const state = { repo: '', reports: new Map(), heartbeats: new Map() };
    const { converged, ledger } = decide(inputsFrom(state, usable, 0));
    expect({ converged, rollout: ledger.rollouts.get('waves').state }).toEqual({ converged: true, rollout: 'Waiting' });
  });

  it('says so when it runs out of rounds', async () => {
    expect(await decideWithChanges(Infinity)).toEqual({ converged: false, warns: true });
  });
});

describe('sameLedger', () => {
  const before: Ledger = { ...emptyLedger('fleet'), spent: new Set(['one']) };

  it.each([
    ['spent', new Set(['two'])],
    ['departures', [{ name: 'a', stateRepo: '/state.git', since: 1 }]],
    ['seals', new Map([['/Secret/default/db', new Map([['a', { work: 'id' }]])]])],
    ['epoch', 2],
  ])('notices a change to %s alone', (field, value) => {
    expect(sameLedger(before, { ...before, [field]: value })).toBe(false);
  });

  it('passes over the sequence', () => {
    expect(sameLedger(before, { ...before, sequence: 9, members: new Map() })).toBe(true);
  });
});
