import { formatDiagnostic } from '../../api/diagnostics.js';
import { formatAge } from '../../base/duration.js';
import { shortCommit } from '../../base/words.js';
import type { LiveFleet } from './read-fleet.js';
import { HEARTBEAT_GRACE_MS, overdueClusters } from './watcher.js';

/** The reasons why what `get` or `explain` is about to show may be incomplete or out of date, as lines to print. */
export function stalenessWarnings({ fleet, heartbeats, source }: LiveFleet, now: number): string[] {
  const { refused, source: pin } = fleet.ledger;
  const lines: string[] = [];
  if (refused) {
    lines.push(`warning: the hub refuses the newest source, so this shows commit ${shortCommit(pin?.commit)}.`);
    lines.push(...refused.diagnostics.slice(0, 3).map((diagnostic) => `  ${formatDiagnostic(diagnostic)}`));
  }
  if (source.unavailableCharts) {
    const charts = [...source.unavailableCharts].join(', ');
    lines.push(
      `warning: these Charts cannot be rendered here, so their resources may be missing: ${charts}. "gitmada validate" says why.`,
    );
  }
  const overdue = overdueClusters({ fleet, heartbeats }, now);
  if (overdue.size > 0)
    lines.push(
      `warning: no heartbeat from ${overdue.toString()} for over ${formatAge(HEARTBEAT_GRACE_MS)}, so its status may be out of date.`,
    );
  return lines;
}
