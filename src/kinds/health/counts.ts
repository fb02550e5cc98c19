// Compares the ready and updated replicas of a kind without a rule with the number that it wants.
import type { Manifest } from '../../api/kubernetes/identity.js';
import { numberAt, stringAt, valueAt } from '../../base/json.js';
import type { Finding } from './findings.js';

const WANTED = [
  'status.desiredReplicas',
  'status.desiredNumberScheduled',
  'status.expectedNodes',
  'status.expectedMachines',
  'spec.replicas',
  'spec.instances',
  'status.size',
  'spec.size',
  'status.replicas',
].map((path) => path.split('.'));
const READY = [
  'availableReplicas',
  'readyReplicas',
  'numberAvailable',
  'numberReady',
  'readyInstances',
  'availableNodes',
  'currentHealthy',
  'ready',
];
/** Fields that hold both numbers, as in "2/3". */
const FRACTIONS = [['ready'], ['readyReplicas'], ['replicas'], ['scale', 'statusReplicas']];
const UPDATED = ['updatedReplicas', 'updatedNumberScheduled', 'upToDateReplicas'];

export function countFindings(live: Manifest): Finding[] {
  const { status } = live;
  const [, readyText, wantedText] =
    FRACTIONS.map((path) => /^(\d+)\/(\d+)$/.exec(stringAt(status, ...path) ?? '')).find(Boolean) ?? [];
  const wanted = wantedText ? Number(wantedText) : wantedBy(live);
  if (wanted === undefined) return [];
  const updated = firstNumber(UPDATED.map((key) => numberAt(status, key)));
  // A count of 0 is often left out. That is certain only if the counts that go with it are there.
  const hasCounts = updated !== undefined || numberAt(status, 'unavailableReplicas') !== undefined;
  const ready = readyText ? Number(readyText) : firstNumber(READY.map((key) => numberAt(status, key)));
  if (updated !== undefined && isReplacingPods(live, updated, wanted))
    return [{ level: 'Working', describe: () => 'Pods are being started or replaced.' }];
  if (ready === undefined && !hasCounts) return [];
  if ((ready ?? 0) >= wanted) return [{ level: 'Good', describe: () => '' }];
  if (ready) return [{ level: 'PodsNotReady', describe: () => 'Some replicas are not ready.' }];
  return [{ level: 'NoPodReady', describe: () => 'No replica is ready.' }];
}

function wantedBy(live: Manifest): number | undefined {
  // With an autoscaler of its own, the count in the spec is only where the object starts.
  const isAutoscaled = ['autoscaling', 'autoScaling', 'autoscaler'].some((key) => valueAt(live, 'spec', key));
  const paths = WANTED.filter(([part]) => !isAutoscaled || part === 'status');
  return firstNumber(paths.map((path) => numberAt(live, ...path)));
}

function isReplacingPods(live: Manifest, updated: number, wanted: number): boolean {
  const strategy = valueAt(live, 'spec', 'updateStrategy');
  const partition = valueAt(strategy, 'partition') ?? valueAt(strategy, 'rollingUpdate', 'partition');
  // These keep old pods on purpose.
  if (stringAt(strategy, 'type') === 'OnDelete' || (partition && partition !== '0%'))
    return updated < (numberAt(live, 'status', 'expectedUpdatedReplicas') ?? 0);
  return updated < Math.max(wanted, numberAt(live, 'status', 'replicas') ?? 0);
}

function firstNumber(values: readonly (number | undefined)[]): number | undefined {
  return values.find((value) => value !== undefined);
}
