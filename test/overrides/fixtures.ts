import { decideOffline } from '../../src/fleet/loading.js';
import { sourceFiles } from '../support/in-memory-fleet.js';
import { yamlOf } from '../support/manifests.js';

export const override = (name, rules, { annotations = undefined, namespace = undefined, ...spec } = {}) => ({
  apiVersion: 'policy.karmada.io/v1alpha1',
  kind: 'OverridePolicy',
  metadata: { name, namespace, annotations },
  spec: {
    overrideRules: [rules]
      .flat()
      .map(({ on, ...overriders }) => ({ targetCluster: on && { clusterNames: on }, overriders })),
    ...spec,
  },
});

export const clusterOverride = (...args) => ({ ...override(...args), kind: 'ClusterOverridePolicy' });

export const substituting = { annotations: { 'gitmada.io/substitute': 'true' } };

export const patch = (operator, path, value = undefined) => ({ plaintext: [{ operator, path, value }] });

export const label = (value) => ({ labelsOverrider: [{ operator: 'add', value }] });

export const registry = (value) => ({ imageOverrider: [{ component: 'Registry', operator: 'replace', value }] });

export const diagnosticsOf = async (...objects) =>
  (await decideOffline(sourceFiles({ 'all.yaml': yamlOf(...objects) }), 0)).diagnostics;

export const messagesOf = async (code, ...objects) =>
  (await diagnosticsOf(...objects)).filter((each) => each.code === code).map(({ message }) => message);
