import { formatDiagnostic } from '../../../../src/api/diagnostics.js';
import { ALL_AGENT_FEATURES } from '../../../../src/api/protocol/agent-features.js';
import { ObjectStore } from '../../../../src/git/object-store.js';
import { writeLedger } from '../../../../src/state/ledger-branch.js';
import { projectLedger } from '../../../../src/state/projection.js';
import { readWorkCommit, writeWorkCommit } from '../../../../src/state/work-branch.js';
import { deployment, on, policy } from '../../../support/manifests.js';

export const WAVE = 'argocd.argoproj.io/sync-wave';
export const CLI_UTILS = 'config.kubernetes.io/depends-on';
export const OLD_AGENT = { features: ALL_AGENT_FEATURES.filter((feature) => feature !== 'Ordering') };

export const after = (names: string) => ({ annotations: { 'gitmada.io/depends-on': names } });
export const inWave = (wave: number, more = {}) => ({ annotations: { [WAVE]: String(wave), ...more } });

export const app = (name: string, metadata = {}, { image = 'app:1', replicas = 1, ...pod } = {}) =>
  deployment(name, replicas, { metadata, image, ...pod });

export const placed = (object, ...clusters: string[]) => [
  object,
  policy(object.metadata.name, [object], on(...clusters)),
];

/** The work commit that a cluster's agent would read. */
export function snapshotOf({ ledger }, cluster: string) {
  const store = new ObjectStore();
  writeLedger(store, ledger, { previous: undefined, now: 0 });
  const { fleetId, epoch, sequence } = ledger;
  const stamp = { fleetId, epoch, sequence, cluster, membershipId: 'm', ledgerCommit: 'none' };
  const tree = projectLedger(store, ledger).get(cluster);
  return readWorkCommit(store, writeWorkCommit(store, { tree, stamp, previous: undefined, now: 0 }));
}

/** The entries of a cluster's order, by name. */
export function orderOf(fleet, cluster: string): Record<string, any> {
  const files = [...(snapshotOf(fleet, cluster).order?.values() ?? [])];
  return Object.fromEntries(files.map(({ key, oid, ...entry }) => [key.split('/')[3], entry]));
}

export const findings = ({ decision }): string[] => decision.diagnostics.map(formatDiagnostic);
export const imageOn = (fleet, cluster: string, name: string) =>
  fleet.manifest(cluster, name)?.spec.template.spec.containers[0].image;

/** Has a cluster report this of the named object, and that all others are healthy. */
export function reportOn(fleet, cluster: string, name: string, entry: object, options = {}) {
  fleet.report(cluster, { about: ({ manifest }) => (manifest.metadata.name === name ? entry : {}), ...options });
  return fleet.decide();
}

export const STARTING = { health: 'Unhealthy', reason: 'RollingOut', message: '0 of 1 pods are ready.' };
export const CRASHING = { health: 'Unhealthy', reason: 'CrashLoopBackOff', message: 'Container main exits with 1.' };
export const WAITING = { applied: false, health: 'Unknown', reason: 'AwaitingDependency', message: 'It waits.' };
