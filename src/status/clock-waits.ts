import { describeResource, keyOf } from '../api/kubernetes/identity.js';
import type { Ledger } from '../api/ledger/ledger.js';
import { CLOCK_TOLERANCE_MS } from '../api/ledger/skipped-time.js';
import type { ScaleRecord } from '../api/source/rollout.js';
import { timestampOf } from '../base/time.js';
import { latestTimerStart } from '../decide/clock/start-times.js';
import { firesAfter } from '../decide/features/cronjobs/skipped-ticks.js';
import type { CronState } from '../decide/features/cronjobs/state.js';

const CHECK_CLOCKS = "Check the hub's clock and this machine's";

const isAhead = (time: number, now: number): boolean => time > now + CLOCK_TOLERANCE_MS;

export function cronClockWait(state: CronState, now: number): string | undefined {
  const after = firesAfter(state, now);
  if (state.since === undefined || !isAhead(after, now)) return undefined;
  return `CronJob ${state.resource.name} has already fired up to ${timestampOf(after)}, which is in the future, and no tick fires twice. ${CHECK_CLOCKS}. If both are right and this lasts, rename the CronJob`;
}

function scaleClockWait({ target, fired }: ScaleRecord, now: number): string | undefined {
  if (!fired || !isAhead(fired.at, now)) return undefined;
  return `${describeResource(target)} was scaled by rule ${fired.rule} at ${timestampOf(fired.at)}, which is in the future. ${CHECK_CLOCKS}. If both are right and this lasts, rename the CronFederatedHPA`;
}

/**
 * Lists everything that is waiting because the ledger holds a time in the future. Either the hub's clock was ahead when
 * it wrote that time, or this machine's clock is behind.
 */
export function clockWaits(ledger: Ledger, now: number): { resources: string[]; message: string }[] {
  const { clock, crons, scales } = ledger;
  const decision =
    clock && isAhead(clock.at, now) && isAhead(latestTimerStart(ledger), now)
      ? `The last decision is dated ${timestampOf(clock.at)}, which is in the future, and the hub's timers count from then. ${CHECK_CLOCKS}`
      : undefined;
  return [
    { resources: [], message: decision },
    ...[...crons].map(([key, state]) => ({ resources: [key], message: cronClockWait(state, now) })),
    ...[...scales.values()].map((each) => ({ resources: [keyOf(each.target)], message: scaleClockWait(each, now) })),
  ].flatMap(({ resources, message }) => (message === undefined ? [] : { resources, message }));
}
