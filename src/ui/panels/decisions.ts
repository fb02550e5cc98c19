import { groupBy } from '../../base/collections.js';
import { plural } from '../../base/words.js';
import type { Change, PastDecision } from '../../status/history/describe-decision.js';
import type { PanelLine, PanelSection } from '../protocol.js';
import { section } from './section.js';

/** A change on some clusters is a word or two, and leads its line. Any other is a sentence. */
const changeLine = ({ text, clusters }: Change): PanelLine =>
  clusters ? { lead: text, clusters: clusters.names } : { text };

/** What the last decisions changed in the whole fleet, or with `key` in one resource. */
export function decisionSections(decisions: readonly PastDecision[], key: string | undefined): PanelSection[] {
  const lines = decisions.flatMap((decision) => {
    const changes = key === undefined ? fleetChanges(decision) : (decision.changes.get(key) ?? []).map(changeLine);
    return changes.length > 0
      ? { lead: `Decision ${decision.sequence}`, time: { at: decision.time }, lines: changes }
      : [];
  });
  return section(
    'Recent decisions',
    lines.length > 0 ? lines : [{ text: `No change in the last ${plural(decisions.length, 'decision')}.` }],
  );
}

/** Resources with the same change on the same clusters share a line. */
function fleetChanges({ notes, changes }: PastDecision): PanelLine[] {
  const all = [...changes].flatMap(([key, list]) => list.map((change) => ({ ...change, key })));
  const alike = groupBy(all, ({ text, clusters }) => `${clusters?.id} ${text}`);
  return [
    ...notes.map(changeLine),
    ...[...alike.values()].flatMap((list) =>
      list.slice(0, 1).map((change) => ({ ...changeLine(change), resources: list.map(({ key }) => key) })),
    ),
  ];
}
