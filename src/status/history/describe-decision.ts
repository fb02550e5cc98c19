import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding, Ledger, Member } from '../../api/ledger/ledger.js';
import type { Work } from '../../api/protocol/work.js';
import { groupBy } from '../../base/collections.js';
import { shortCommit } from '../../base/words.js';
import { type WorkChange, changesBetween } from '../../decide/model/work-changes.js';
import { withoutSubject } from '../subjects.js';

/** One change, such as `Updated`, and the clusters on which it was made. */
export interface Change {
  readonly text: string;
  readonly clusters?: ClusterSet;
}

/** What one commit of the ledger changed. */
export interface PastDecision {
  readonly sequence: number;
  readonly time: number;
  readonly commit?: string;
  /** Changes to the source commit and to the member clusters. */
  readonly notes: readonly Change[];
  readonly changes: ReadonlyMap<ResourceKey, readonly Change[]>;
}

export function describeDecision(before: Ledger | undefined, after: Ledger, time: number): PastDecision {
  const about = { sequence: after.sequence, time, commit: after.source?.commit };
  if (!before && after.sequence > 1)
    return {
      ...about,
      notes: [{ text: 'The history of the ledger starts again here, so earlier decisions cannot be shown' }],
      changes: new Map(),
    };
  const notes = [...sourceNotes(before, after).map((text) => ({ text })), ...memberNotes(before, after)];
  return { ...about, notes, changes: resourceChanges(before, after) };
}

function sourceNotes(before: Ledger | undefined, { source, refused }: Ledger): string[] {
  const notes: string[] = [];
  if (source?.commit !== before?.source?.commit) notes.push(`New source commit ${shortCommit(source?.commit)}`);
  if (refused && (!before?.refused || refused.commit !== before.refused.commit))
    notes.push(`Refused source commit ${shortCommit(refused.commit)}`);
  return notes;
}

function memberNotes(before: Ledger | undefined, after: Ledger): Change[] {
  const names = new Set([...(before?.members.keys() ?? []), ...after.members.keys()]);
  const byEvent = groupBy(names, (name) => memberEvent(before?.members.get(name), after.members.get(name)));
  return [...byEvent].flatMap(([text, clusters]) => (text ? { text, clusters: ClusterSet.of(clusters) } : []));
}

function resourceChanges(before: Ledger | undefined, after: Ledger): Map<ResourceKey, Change[]> {
  const linesFor = (key: ResourceKey): Change[] => {
    const binding = after.bindings.get(key);
    const run = binding?.run ?? '';
    const outcome = after.runs.get(run)?.outcome;
    if (outcome && !before?.runs.get(run)?.outcome) return [{ text: `The Job's run ended: ${outcome}` }];
    return describeChanges(before?.bindings.get(key), binding);
  };
  const keys = new Set([...after.bindings.keys(), ...(before?.bindings.keys() ?? [])]);
  return new Map([...keys].map((key) => [key, linesFor(key)] as const).filter(([, lines]) => lines.length > 0));
}

function memberEvent(before: Member | undefined, after: Member | undefined): string | undefined {
  if (!before) return 'Joined';
  if (!after) return 'Left';
  if (after.leaving && !before.leaving) return 'Leaving';
  if (after.liveness === before.liveness) return undefined;
  return after.liveness === 'Silent' ? 'Fell silent' : 'Reporting';
}

function describeChanges(before: Binding | undefined, after: Binding | undefined): Change[] {
  const changes = groupBy(changesBetween(before?.released ?? [], after?.released ?? []), verbOf);
  const known = new Set(before?.waits.map(({ message }) => message));
  const newWaits = (after?.waits ?? []).filter(({ message }) => !known.has(message));
  const reasons = new Set(newWaits.map(({ message }) => withoutSubject(message, after?.resource)));
  return [
    ...[...changes].map(([text, list]) => ({ text, clusters: clustersOf(list) })),
    ...[...reasons].map((text) => ({ text })),
  ];
}

function verbOf({ from, to }: WorkChange): string {
  if (!to) return 'Removed';
  const { share } = to.work.work;
  if (share) return shareVerbOf(share);
  if (!from) return to.replicas === undefined ? 'Placed' : `Placed ×${to.replicas}`;
  return from.replicas === to.replicas ? 'Updated' : `Scaled ${from.replicas ?? 0}→${to.replicas ?? 0}`;
}

function shareVerbOf({ phase, withdraw }: NonNullable<Work['share']>): string {
  if (phase === 'Closed') return 'Share ended';
  if (withdraw) return 'Share withdrawn';
  return phase === 'Open' ? 'Share assigned' : 'Share started';
}
