import type { Ledger } from '../../api/ledger/ledger.js';

export function emptyLedger(fleetId: string): Ledger {
  return {
    fleetId,
    epoch: 1,
    sequence: 0,
    members: new Map(),
    bindings: new Map(),
    runs: new Map(),
    rollouts: new Map(),
    scales: new Map(),
    crons: new Map(),
    spent: new Set(),
  };
}
