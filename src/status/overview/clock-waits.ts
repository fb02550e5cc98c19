import { describeResource, keyOf } from '../../api/kubernetes/identity.js';
import type { CronState, Ledger } from '../../api/ledger/ledger.js';
import { CLOCK_TOLERANCE_MS } from '../../api/ledger/skipped-time.js';
import type { ScaleRecord } from '../../api/source/rollout.js';
import { timestampOf } from '../../base/time.js';
import { latestTimerStart } from '../../decide/clock/start-times.js';
import { firesAfter } from '../../decide/features/cronjobs/skipped-ticks.js';

const CHECK = "Check the hub's clock and this machine's";

const isAhead = (time: number, now: number): boolean => time > now + CLOCK_TOLERANCE_MS;

export function cronClockWait(state: CronState, now: number): string | undefined {
  const after = firesAfter(state, now);
  if (state.since === undefined || !isAhead(after, now)) return undefined;
  return `CronJob ${state.resource.name} has had its ticks up to ${timestampOf(after)}, which is in the future, and no tick fires twice. ${CHECK}. If they are right and this lasts, rename the CronJob`;
}

function scaleClockWait({ target, fired }: ScaleRecord, now: number): string | undefined {
  if (!fired || !isAhead(fired.at, now)) return undefined;
  return `${describeResource(target)} has the count of rule ${fired.rule} for ${timestampOf(fired.at)}, which is in the future. ${CHECK}. If they are right and this lasts, rename the CronFederatedHPA`;
}

/** What waits because the ledger holds a time that, by this clock, has not come. */
export function clockWaits(ledger: Ledger, now: number): { resources: string[]; message: string }[] {
  const { clock, crons, scales } = ledger;
  const decision =
    clock && isAhead(clock.at, now) && isAhead(latestTimerStart(ledger), now)
      ? `The last decision is dated ${timestampOf(clock.at)}, which is in the future, and its waits count from then. ${CHECK}`
      : undefined;
  return [
    { resources: [], message: decision },
    ...[...crons].map(([key, state]) => ({ resources: [key], message: cronClockWait(state, now) })),
    ...[...scales.values()].map((each) => ({ resources: [keyOf(each.target)], message: scaleClockWait(each, now) })),
  ].flatMap(({ resources, message }) => (message === undefined ? [] : { resources, message }));
}
