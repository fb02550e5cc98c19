import type { DiagnosticCode } from '../../../api/diagnostic-codes.js';
import { type Diagnostic, errorAt } from '../../../api/diagnostics.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { type ChartValues, chartValuesKey } from '../../../api/ledger/chart-values.js';
import { ClusterSet, mergeGroups } from '../../../api/ledger/cluster-set.js';
import { recipientsOf } from '../../../api/protocol/secrets.js';
import { ensure } from '../../../base/collections.js';
import { agentUpgradeGate, holdRevision, upgradeWait } from '../../gates/agent-upgrade.js';
import { sealingGate } from '../../gates/sealing.js';
import { suspensionGate } from '../../gates/suspension.js';
import type { PassContext } from '../../model/context.js';
import { type GateResult, defineGate } from '../../model/gate.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import { combine } from '../../model/stage.js';
import type { DeclaredWait } from '../../model/waits.js';
import { HOW_TO_ADD_AGE_KEY } from '../../render/sealable.js';
import { deleteHookRequests } from './delete-hooks.js';
import { type Need, changesOf, chartOfChange, isNewRevision, lackedIds, needsOf } from './needs.js';

export const chartValuesGate = defineGate({
  name: 'ChartValues',
  summary: "Holds a Chart with generated or encrypted values on each cluster, until the hub has that cluster's values.",
  reasons: {
    AwaitingValues: 'The hub is rendering the Chart for the cluster, in the background.',
    NoClusterKey: `The Cluster has no age key in ${ANNOTATIONS.ageRecipients} to seal the values to.`,
    NoHubKey: "The hub has no age key, or not the one that the cluster's values are stored under.",
    ValuesFailed: 'The Chart could not be rendered with the real values for the cluster. The hub tries again.',
  },
  after: [suspensionGate],
  // These gates hold single Works. This one must see those Works first, to hold the rest of their Chart.
  before: [agentUpgradeGate, sealingGate],
  check(resources, context): GateResult {
    if (context.offline) return {};
    const charts = new Map<string, Set<PendingChanges>>();
    // A Namespace that goes to every cluster is no part of an install.
    for (const pending of resources.filter(({ binding }) => !binding.everywhere)) {
      for (const change of pending.changes) {
        const chart = chartOfChange(pending, change, context.source);
        if (chart !== undefined) ensure(charts, chart, () => new Set<PendingChanges>()).add(pending);
      }
    }
    const results = [...charts].map(([chart, members]) => checkChart(chart, [...members], context));
    return combine([...results, { valuesRequests: deleteHookRequests(context) }]);
  },
});

type Reason = keyof typeof chartValuesGate.reasons | keyof typeof agentUpgradeGate.reasons;

/** Why a Chart waits on one cluster. `ids` are the renders that would end the wait. */
interface Obstacle {
  readonly reason: Reason;
  readonly detail?: string;
  readonly ids?: readonly string[];
}

function checkChart(chart: string, members: readonly PendingChanges[], context: PassContext): GateResult {
  const needs = needsOf(chart, members, context);
  const held = [...needs].flatMap(([cluster, need]) => {
    const obstacle = keyObstacle(cluster, context) ?? valuesObstacle({ chart, cluster }, need, context);
    return obstacle ? { cluster, need, obstacle } : [];
  });
  const waits = mergeGroups(held.map(({ cluster, obstacle }) => waitFor(chart, obstacle, ClusterSet.of([cluster]))));
  for (const wait of waits) holdChart(chart, members, wait, context);
  const isUrgent = members.some(({ binding, previous }) => binding.evictions ?? previous?.move);
  const valuesRequests = held.flatMap(({ cluster, need, obstacle: { ids } }) =>
    ids ? { chart, cluster, ids, works: need.works, isUrgent } : [],
  );
  return { valuesRequests, diagnostics: context.valuesOutlook ? waits.flatMap(errorFor) : [] };
}

const ERROR_CODES = new Map<string, DiagnosticCode>([
  ['NoClusterKey', 'NoRecipient'],
  ['NoHubKey', 'MissingAgeKey'],
  ['ValuesFailed', 'HelmFailed'],
]);

function errorFor({ reason, clusters, message }: DeclaredWait): Diagnostic[] {
  const code = ERROR_CODES.get(reason);
  return code ? [errorAt(undefined, code, `Held on ${clusters.toString()}. ${message}.`)] : [];
}

function keyObstacle(cluster: string, { fleet, agents, valuesOutlook }: PassContext): Obstacle | undefined {
  if (valuesOutlook?.recipients.length === 0) return { reason: 'NoHubKey', detail: NO_HUB_KEY };
  if (fleet.where('keyless', (each) => recipientsOf(each).length === 0).has(cluster)) return { reason: 'NoClusterKey' };
  if (agents.lacking.get('SealedFields')?.has(cluster)) return { reason: 'AgentTooOld' };
  return agents.unknown.has(cluster) ? { reason: 'AgentUnknown' } : undefined;
}

function valuesObstacle(
  release: Pick<ChartValues, 'chart' | 'cluster'>,
  need: Need,
  { ledger, valuesOutlook }: PassContext,
): Obstacle | undefined {
  // A preview shows what follows once the hub has rendered, which needs nobody's action.
  if (!valuesOutlook) return undefined;
  const values = ledger.chartValues?.get(chartValuesKey(release));
  if (values && !valuesOutlook.recipients.includes(values.recipient)) {
    const detail = `they are stored under the age key ${values.recipient}, which the hub does not have. Add that key to the hub's --age-key-file. If it is lost, run the hub once with --recover, which takes the values from the cluster`;
    return { reason: 'NoHubKey', detail };
  }
  const ids = lackedIds(need, values);
  if (ids.length === 0) return undefined;
  const failure = valuesOutlook.failures.get(chartValuesKey(release));
  const hasFailed = failure?.ids.some((id) => ids.includes(id));
  return hasFailed ? { reason: 'ValuesFailed', detail: failure?.message, ids } : { reason: 'AwaitingValues', ids };
}

const NO_HUB_KEY =
  'the hub has no age key to store them under. Make one with "age-keygen -o hub.key", and start the hub with --age-key-file hub.key';

function waitFor(chart: string, { reason, detail }: Obstacle, clusters: ClusterSet): DeclaredWait {
  if (reason === 'AgentTooOld' || reason === 'AgentUnknown')
    return upgradeWait(`Chart ${chart}`, 'SealedFields', clusters, reason);
  const why = {
    AwaitingValues: 'the hub is rendering them for this cluster. No action is needed',
    NoClusterKey: `the Cluster has no key to seal them to. ${HOW_TO_ADD_AGE_KEY}`,
    NoHubKey: detail,
    ValuesFailed: `rendering them for this cluster has failed. ${detail?.replace(/\.$/, '')}`,
  }[reason];
  return chartValuesGate.wait(reason, clusters, `Chart ${chart} has generated or encrypted values, and ${why}`);
}

/**
 * Holds all of the Chart, or its pods and hooks would start without their passwords. A new replica count goes ahead,
 * and so does leaving the cluster. Deleting what the Chart no longer renders is part of the upgrade.
 */
function holdChart(
  chart: string,
  members: readonly PendingChanges[],
  wait: DeclaredWait,
  { source, interpreter }: PassContext,
): void {
  for (const pending of members) {
    for (const change of changesOf(chart, pending, source)) {
      const { from, to } = change;
      if (!to && pending.binding.removed) pending.hold(change, wait);
      else if (to && isNewRevision(from, to, interpreter)) holdRevision(pending, change, wait, interpreter);
    }
  }
}
