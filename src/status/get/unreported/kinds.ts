// Kinds that Kubernetes creates by itself in each cluster. Agents do not report these, so `get` says what it has instead.
import type { Source } from '../../../api/source/source.js';
import { resolveKind, resolveList } from '../kind-names.js';

export interface UnreportedKind {
  /** The table that is shown in the kind's place. */
  readonly standIn?: 'workloads' | 'events';
  /** What gitmada does not know. */
  readonly note: string;
  /** The command to run instead, if the table is not shown. */
  readonly instead: string;
}

const WORKLOADS = 'For the ready pods of each workload and the cause of a failure, run "gitmada get pods".';
const ofWorkloads = (things: string): UnreportedKind => ({
  standIn: 'workloads',
  note: `Agents do not report ${things} one by one.`,
  instead: 'Use "gitmada get deploy,sts,ds,jobs" for the workloads that own them.',
});
const ENDPOINTS = { note: 'Agents do not report endpoints.', instead: WORKLOADS };
const EVENTS: UnreportedKind = {
  standIn: 'events',
  note: 'Kubernetes Events stay in each cluster, where "kubectl get events" shows them.',
  instead: 'Use "gitmada status -o json" for the failures and waits that gitmada knows.',
};

const UNREPORTED = new Map<string, UnreportedKind>([
  ['Pod.', ofWorkloads('pods')],
  ['ReplicaSet.apps', ofWorkloads('ReplicaSets')],
  ['ControllerRevision.apps', ofWorkloads('ControllerRevisions')],
  ['Event.', EVENTS],
  ['Event.events.k8s.io', EVENTS],
  ['Endpoints.', ENDPOINTS],
  ['EndpointSlice.discovery.k8s.io', ENDPOINTS],
  [
    'Node.',
    {
      note: 'Agents do not report nodes one by one.',
      instead:
        'Run "gitmada get clusters -o wide" for the ready nodes of each cluster, or "-o yaml" for their capacity.',
    },
  ],
]);

export function unreportedKind(word: string, source: Pick<Source, 'templates'>): UnreportedKind | undefined {
  if (resolveList(word)) return undefined;
  const { kind, group } = resolveKind(word, source);
  return UNREPORTED.get(`${kind}.${group}`);
}
