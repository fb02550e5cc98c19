import { loadSource } from '../../src/fleet/loading.js';
import { makePlan } from '../../src/review/plan/plan.js';
import { sourceFiles } from '../support/in-memory-fleet.js';
import { yamlOf } from '../support/manifests.js';

export const load = (...objects) => loadSource(sourceFiles({ 'all.yaml': yamlOf(...objects) }));

/** The plan for making these objects the source of a InMemoryFleet. */
export async function planOn(fleet, ...objects) {
  const { ledger, reports, now } = fleet;
  const state = {
    ledger: ledger.sequence > 0 ? ledger : undefined,
    reports,
    refs: new Map(),
    unreadable: new Map(),
    outages: new Map(),
    heartbeats: new Map(),
  };
  const current = fleet.loaded && { usable: fleet.loaded, diagnostics: [] };
  return makePlan({ state, current, proposed: await load(...objects), now });
}

export const overridePolicy = (name, overrideRules, metadata = {}, resourceSelectors = undefined) => ({
  apiVersion: 'policy.karmada.io/v1alpha1',
  kind: 'OverridePolicy',
  metadata: { name, ...metadata },
  spec: { resourceSelectors, overrideRules },
});

export const rollout = (canary) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Rollout',
  metadata: { name: 'waves' },
  spec: {
    resourceSelectors: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
    stages: [{ name: 'canary', targetCluster: { clusterNames: [canary] } }, { name: 'rest' }],
  },
});

export const secret = (name, stringData, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, ...metadata },
  stringData,
});
