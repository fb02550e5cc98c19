import { messageOf } from '../../api/diagnostics.js';
import { formatAge } from '../../base/duration.js';
import { printable } from '../../base/table.js';
import { notifierFailures } from '../../notify/failures.js';
import { systemClock as clock } from '../../runtime/clock.js';
import { poll } from '../../runtime/poll.js';
import { stopSignal } from '../../runtime/stop-signal.js';
import { type Overview, overviewOf } from '../../status/overview/overview.js';
import { formatOverview } from '../../status/overview/text.js';
import type { FleetObservation } from '../../status/read/watcher.js';
import { select } from '../../status/selection/selection.js';
import { printData, say } from '../output.js';
import { type SelectionFlags, selectionFrom } from '../selection-flags.js';
import { type WatchFlags, watcherFrom } from '../watch-flags.js';

export interface StatusFlags extends WatchFlags, SelectionFlags {
  readonly watch?: boolean;
  readonly all?: boolean;
  readonly output: string;
}

export async function status(flags: StatusFlags, signal = flags.watch ? stopSignal() : undefined): Promise<void> {
  const selection = selectionFrom(flags);
  const watcher = await watcherFrom(flags);
  const overview = (seen: FleetObservation): Overview => overviewOf(seen, select(seen, selection));
  const look = async (): Promise<Overview> => overview(await watcher.observe(signal));
  const observation = await watcher.observe(signal);
  const first = overview(observation);
  for (const line of await notifierFailures(watcher.reader.remote.main, observation.source, signal))
    say(`warning: ${printable(line)}`);
  if (flags.watch && signal) await watch(look, first, flags, signal);
  else if (flags.output === 'json') printData(first, 'json');
  else process.stdout.write(formatOverview(first, flags.all ?? false));
}

const CLEAR_SCREEN = '\u001b[H\u001b[2J';

/**
 * On a terminal, redraws the screen after every poll. For a pipe or JSON output, prints the status again only when a
 * field other than the timestamps `time` and `lastHeard` has changed.
 */
async function watch(
  look: () => Promise<Overview>,
  first: Overview,
  { all = false, output, interval }: StatusFlags,
  signal: AbortSignal,
): Promise<void> {
  const redraws = process.stdout.isTTY && output !== 'json';
  let latest = first;
  let printed: string | undefined;
  const show = (warning = ''): void => {
    if (redraws) {
      process.stdout.write(CLEAR_SCREEN + fitToScreen(warning + formatOverview(latest, all)));
      return;
    }
    const withoutTimes = JSON.stringify(latest, (key, value: unknown) =>
      key === 'time' || key === 'lastHeard' ? undefined : value,
    );
    if (withoutTimes === printed) return;
    process.stdout.write(
      output === 'json' ? `${JSON.stringify(latest)}\n` : `--- ${latest.time}\n${formatOverview(latest, all)}`,
    );
    printed = withoutTimes;
  };
  const step = async (): Promise<void> => {
    latest = await look();
    show();
  };
  const onError = (error: unknown): void => {
    const warning = `warning: this status is ${formatAge(clock.now() - Date.parse(latest.time))} old. ${messageOf(error)}`;
    if (redraws) show(`${printable(warning)}\n\n`);
    else say(warning);
    printed = undefined;
  };
  show();
  await clock.sleep(interval, signal);
  await poll(step, { intervalMs: interval, clock, signal, onError });
}

/** Cuts the text to the terminal's height. The bottom is dropped, because the worst problems are at the top. */
function fitToScreen(text: string): string {
  const { rows, columns } = process.stdout;
  if (!rows || !columns) return text;
  let left = rows - 2;
  const lines = text.trimEnd().split('\n');
  const kept = lines.filter((line) => (left -= Math.max(1, Math.ceil(line.length / columns))) >= 0);
  return `${kept.join('\n')}\n${kept.length < lines.length ? `(${lines.length - kept.length} more lines)` : ''}`;
}
