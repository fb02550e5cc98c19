import { groupBy } from '../../../src/base/collections.js';
import type { HealthRow } from '../../../src/kinds/health/row.js';
import { HEALTH_ROWS } from '../../../src/kinds/health/table.js';
import { code, page, table } from './markdown.js';

const KUBERNETES = [
  ['Deployment, StatefulSet, DaemonSet, ReplicaSet', 'All wanted pods are updated and available'],
  ['Job, Pod', 'The Job is complete, or the pod is ready or has succeeded'],
  ['Ingress, LoadBalancer Service', 'It has an address'],
  ['PersistentVolumeClaim', 'It is bound, or waits for its first consumer'],
  ['PersistentVolume', 'It has not failed'],
  ['PodDisruptionBudget', 'Enough pods are healthy'],
  [
    'HorizontalPodAutoscaler',
    'It can scale its target, whose pods have the requests that it needs. Missing metrics give `Healthy` with `NoMetrics`',
  ],
  ['CustomResourceDefinition, APIService', 'It is established, or available'],
  ['Node, ServiceCIDR', 'The conventions say so'],
  ['CronJob', 'It exists. The views also show [a failed run](../guides/cronjobs.md#when-a-clusters-own-run-fails)'],
  ['Any other, such as ConfigMap', 'It exists'],
];

const CONVENTIONS = [
  [
    '`phase`, `state`, `status`, `health`, and fields that end in these',
    'Their words, in any case and compound: `CreateFailed`, `NOT_READY`, `ScalingUp`, `Cluster in healthy state`',
  ],
  [
    '`conditions`',
    'The latest of each type. Types such as `Ready`, `Synced` and `NoErrors` must be True, and `Degraded`, `Stalled` and `Updating` must not. While the object is ready, a part that is switched off or pending does not count',
  ],
  ['`parents`, `ancestors`, `listeners`', 'The conditions of each entry that is about the present generation'],
  ['`observedGeneration`, also in conditions', 'It must have reached `metadata.generation`'],
  ['`readyReplicas`, `updatedReplicas` and the like', 'They must reach the wanted count'],
  ['`ready`, `error`, `failureMessage` and the like', 'A flag must be true, and an error empty'],
  [
    '`spec.paused`, `spec.suspend` and the like',
    'An object that has paused as its spec asks is healthy, unless a change is unfinished',
  ],
];

const names = (list: string) => list.split(/\s+/);

function cellsOf({ groups, kinds, status, checks = [] }: HealthRow): string[] {
  const fields = new Set(checks.map(({ path }) => path.replace(/^status\.|(?<=conditions\[.*\])\.\w+$/g, '')));
  return [
    names(groups).map(code).join(', '),
    kinds ? names(kinds).join(', ') : 'Any without a row',
    status ? { Required: 'Awaited', Optional: 'Healthy' }[status] : '',
    [...fields].map(code).join(', '),
  ];
}

const rows = () =>
  [...groupBy(HEALTH_ROWS, ({ groups }) => names(groups)[0].replace('*.', ''))]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([, alike]) => alike.map(cellsOf));

export const healthPage = () =>
  page(
    'Health rules',
    'src/kinds/health and test/docs/generate/health.ts',
    'These rules apply unless the kind has [a Lua rule](../guides/health.md). An object that is being deleted is `Unhealthy`, except for a completed Job.',
    "## Kubernetes' own kinds",
    table(['Kind', 'Healthy when'], KUBERNETES),
    '## Conventions',
    'The gravest finding decides. `Running` counts as healthy, except for kinds whose name ends in `Run`, `Job`, `Backup` or another word for something that runs once.',
    table(['Field', 'What counts'], CONVENTIONS),
    'A failure is not final if the spec was written after it. Only `managedFields` tells that, so for `gitmada health` pass `--show-managed-fields` to kubectl.',
    '## Custom kinds',
    'The listed fields of the status are read first, and the conventions decide the rest. Where the third column is empty, [the definition and name of the kind](../guides/health.md#when-an-object-has-no-status) decide.',
    table(['API group', 'Kinds', 'Without a status', 'Fields'], rows()),
  );
