import assert from 'node:assert/strict';
import { canonicalJson } from '../../../src/base/json.js';
import { stringifyYaml } from '../../../src/base/yaml/index.js';
import { decide } from '../../../src/decide/decide.js';
import { recoverLedger } from '../../../src/decide/recover/recovery.js';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { statusesOf } from '../../../src/forge/commit-status-text.js';
import { planPublication } from '../../../src/hub/publish/plan.js';
import { findContradiction, readWorkTips, withoutUnprovenReports } from '../../../src/hub/read/consistency.js';
import { explainResource } from '../../../src/review/explain/explain.js';
import { explanationText } from '../../../src/review/explain/text.js';
import { readLedger, writeLedger } from '../../../src/state/ledger-branch.js';
import { LEDGER_REF, WORK_REFS, heartbeatRef, statusRef, workRef } from '../../../src/state/refs.js';
import { readWorkCommit } from '../../../src/state/work-branch.js';
import { listRows } from '../../../src/status/get/listing.js';
import { overviewOf } from '../../../src/status/overview/overview.js';
import { formatOverview } from '../../../src/status/overview/text.js';
import { FleetWatcher } from '../../../src/status/read/watcher.js';
import { clusterSections } from '../../../src/ui/panels/cluster.js';
import { fleetSections } from '../../../src/ui/panels/fleet.js';
import { resourceSections } from '../../../src/ui/panels/resource.js';
import { rolloutSections } from '../../../src/ui/panels/rollout.js';
import { snapshotOf } from '../../../src/ui/snapshot.js';

const LISTS = ['clusters', 'bindings', 'works', 'deletions', 'rollouts', 'cronfhpa', 'deployments', 'jobs', 'cronjobs'];
const REFS = { ledger: LEDGER_REF, work: workRef('a'), status: statusRef('a'), heartbeat: heartbeatRef('a') };

/** A reader of these commits. Any repository URL in the ledger resolves to this store, so no connection is opened. */
function readerOf(store, commits, { loaded, pastSources }) {
  const remote = {
    url: 'sample',
    open: () => remote,
    listRefs: async () => new Map(Object.entries(REFS).map(([name, ref]) => [ref, commits[name]])),
    async fetch(into, { wants }) {
      for (const oid of store.reachable(wants)) into.write(store.read(oid).type, store.read(oid).data);
    },
  };
  const reader = new FleetReader(remote as any);
  // Loading the same source for each case would take most of the time.
  reader.source = async (pin) => ({
    pinned: { ...loaded, source: pastSources.get(pin.tree) ?? loaded.source, pin },
    diagnostics: [],
  });
  return reader;
}

/** Does with a fleet's refs what the hub, a recovering hub, the status commands and the dashboard do. */
export async function useState(store, commits, { fleet, publicKey }) {
  const now = fleet.now + 61_000;
  const reader = readerOf(store, commits, fleet);
  const state = await reader.read([WORK_REFS]);
  const tips = readWorkTips(reader.store, state, undefined);
  findContradiction(withoutUnprovenReports(state, tips, [publicKey]), tips);
  const reports = new Map([...[...fleet.reports].filter(([name]) => name !== 'a'), ...state.reports]) as any;

  const inputs = { ...fleet.loaded, pin: fleet.pin, pastSources: state.pastSources, reports, now };
  const publish = (before) => {
    const decision = decide({ ...inputs, ledger: before });
    const { ledger } = decision;
    const ledgerCommit = writeLedger(reader.store, ledger, { previous: commits.ledger, now });
    planPublication(reader.store, { ledger, ledgerCommit, tips, refs: state.refs, reports, now });
    assert.doesNotThrow(() => readLedger(reader.store, ledgerCommit), 'the hub cannot read the ledger that it wrote');
    return decision;
  };
  const decision = publish(state.ledger);
  statusesOf({ ...state, ledger: decision.ledger } as any, decision.diagnostics);
  const branches = new Map([['a', readWorkCommit(store, commits.work)]]);
  publish(recoverLedger({ ...inputs, stale: state.ledger, branches, newFleetId: 'new' }));

  // Also decide without policies, which makes the hub use the ledger's stored copy of each resource's last policy.
  decide({ ...inputs, source: { ...inputs.source, policies: [] }, ledger: state.ledger });

  if (!state.ledger.source) return;
  const look = await new FleetWatcher(reader, 'main', () => now).observe();
  formatOverview(overviewOf(look), true);
  JSON.stringify([snapshotOf(look), clusterSections(look, 'a'), fleetSections(look, overviewOf(look))]);
  for (const name of look.fleet.ledger.rollouts.keys()) rolloutSections(look, name);
  for (const list of LISTS) {
    const views = listRows(list, look).map(({ view }) => view);
    void [canonicalJson(views), stringifyYaml(views)];
  }
  for (const key of state.ledger.bindings.keys()) {
    const explanation = explainResource(look, key, now, decision);
    explanationText(explanation);
    resourceSections(look, key, undefined, explanation);
  }
}
