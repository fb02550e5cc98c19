import { expect } from 'vitest';
import { formatDiagnostic } from '../../src/api/diagnostics.js';
import { objectKeyOf } from '../../src/api/ledger/ledger.js';
import { ALL_AGENT_FEATURES } from '../../src/api/protocol/agent-features.js';
import { decide } from '../../src/decide/decide.js';
import { emptyLedger } from '../../src/decide/ledger/empty.js';
import { DecisionCache } from '../../src/decide/model/cache.js';
import { loadSource } from '../../src/fleet/loading.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { hashObject } from '../../src/git/objects/codec.js';
import { readLedger, writeLedger } from '../../src/state/ledger-branch.js';
import { FleetStatus } from '../../src/status/fleet-status.js';
import { yamlOf } from './manifests.js';

export const sourceFiles = (files) =>
  Object.entries(files).map(([path, text]) => ({ path, kind: 'file', read: () => Buffer.from(text) }));

/** `decide` with its inputs held in memory. Every ledger goes through its stored form, as it does when a hub restarts. */
export class InMemoryFleet {
  ledger = emptyLedger('test');
  reports = new Map();
  heartbeatStates = new Map();
  now = Date.parse('2030-01-01T00:00:00Z');
  cache = new DecisionCache();
  pastSources = new Map();
  loaded;
  decision;

  /** Makes these objects the whole source, and decides. */
  async commit(...objects) {
    const { usable, diagnostics } = await loadSource(sourceFiles({ 'all.yaml': yamlOf(...objects) }));
    if (!usable) throw new Error(diagnostics.map(formatDiagnostic).join('\n'));
    const tree = hashObject('blob', yamlOf(...objects));
    this.pastSources.set(tree, usable.source);
    this.loaded = usable;
    // Only Rollouts read the pinned source commit. Without a Rollout, a commit that changes nothing makes no new
    // ledger.
    this.pin = usable.source.rollouts.length > 0 ? { commit: tree, tree } : undefined;
    return this.decide();
  }

  /** Decides, and checks that a new hub would find nothing more to decide. */
  decide() {
    const inputs = {
      ...this.loaded,
      pin: this.pin,
      pastSources: this.pastSources,
      reports: this.reports,
      heartbeatStates: this.heartbeatStates,
      now: this.now,
    };
    this.decision = decide({ ...inputs, ledger: this.ledger }, this.cache);
    expect(this.decision.converged, 'converged').toBe(true);
    const store = new ObjectStore();
    this.ledger = readLedger(store, writeLedger(store, this.decision.ledger, { previous: undefined, now: this.now }));
    const again = decide({ ...inputs, ledger: this.ledger }).ledger;
    if (again !== this.ledger) {
      const plain = ({ sequence, ...ledger }) =>
        JSON.parse(JSON.stringify(ledger, (_, value) => (value instanceof Map ? [...value] : value)));
      expect(plain(again), 'a second decision').toEqual(plain(this.ledger));
      expect.unreachable('A second decision made a new ledger');
    }
    return this.decision;
  }

  /** Has a cluster's agent report that it applied its work branch. `about` can change the entry for each Work. */
  report(
    cluster,
    {
      status = this.reports.get(cluster)?.status ?? {},
      about = () => ({}),
      deletions = [],
      features = ALL_AGENT_FEATURES,
    } = {},
  ) {
    const { fleetId, epoch, sequence, members, bindings } = this.ledger;
    const works = new Map();
    for (const binding of bindings.values()) {
      for (const group of binding.released.filter(({ clusters }) => clusters.has(cluster))) {
        const key = objectKeyOf(binding, group);
        works.set(key, { work: group.work.id, applied: true, health: 'Healthy', ...about(group.work.work, key) });
      }
    }
    const accepted = {
      fleetId,
      cluster,
      membershipId: members.get(cluster).membershipId,
      epoch,
      sequence,
      ledgerCommit: 'none',
    };
    this.reports.set(cluster, { cluster, agentVersion: 'test', features, accepted, status, works, deletions });
  }

  /** Has these clusters report all their Works healthy, and decides. A move needs that to finish. */
  reportHealthy(...clusters) {
    for (const cluster of clusters) this.report(cluster);
    return this.decide();
  }

  get status() {
    return new FleetStatus(this.ledger, this.reports);
  }

  binding(name, kind = undefined) {
    return [...this.ledger.bindings.values()].find(
      ({ resource }) => resource.name === name && (kind ?? resource.kind) === resource.kind,
    );
  }

  /** Maps each cluster to the resource's released replicas there, or to `true` for a kind without replicas. */
  placed(name, kind = undefined) {
    const groups = this.binding(name, kind)?.released ?? [];
    return Object.fromEntries(
      groups.flatMap(({ clusters, replicas }) => clusters.names.map((each) => [each, replicas ?? true])),
    );
  }

  /** The Works that a cluster's branch holds. */
  works(cluster) {
    return [...this.ledger.bindings.values()].flatMap(({ released }) =>
      released.filter(({ clusters }) => clusters.has(cluster)).map(({ work }) => work.work),
    );
  }

  manifest(cluster, name) {
    return this.works(cluster).find(({ manifest }) => manifest.metadata.name === name)?.manifest;
  }

  /** Each wait of a resource as `Gate/Reason on a,b`. */
  waits(name, kind = undefined) {
    return (this.binding(name, kind)?.waits ?? []).map(
      ({ gate, reason, clusters }) => `${gate}/${reason} on ${clusters.names.join()}`,
    );
  }

  get codes() {
    return this.decision.diagnostics.map(({ code }) => code);
  }
}
