import { describe, expect, it } from 'vitest';
import { reasonToRefuse } from '../../src/agent/acceptance.js';

describe('reasonToRefuse', () => {
  const accepted = { fleetId: 'f', cluster: 'edge', membershipId: 'm', epoch: 2, sequence: 5, ledgerCommit: 'c' };

  it.each([
    [{}, {}, undefined],
    [{ epoch: 3, sequence: 1 }, {}, undefined],
    [{ epoch: 1, sequence: 9 }, {}, 'Stale'],
    [{ sequence: 4 }, { adoptFleet: 'f' }, 'Stale'],
    [{ fleetId: 'g' }, { adoptFleet: 'h' }, 'OtherFleet'],
    [{ fleetId: 'g', epoch: 0 }, { adoptFleet: 'g' }, undefined],
    [{ cluster: 'core' }, { adoptFleet: 'f' }, 'WrongCluster'],
    [{ cluster: 'core' }, { cluster: 'core' }, 'OtherCluster'],
    [{ cluster: 'core' }, { cluster: 'core', adoptFleet: 'f' }, undefined],
  ])('answers the stamp %j under the options %j with %s', (stamp, options, reason) => {
    expect(reasonToRefuse({ ...accepted, ...stamp }, accepted, { cluster: 'edge', ...options })?.reason).toBe(reason);
  });
});
