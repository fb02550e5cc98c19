import { formatAge } from '../../base/duration.js';
import { MISSED_HEARTBEATS } from '../../decide/members/members.js';
import { HEARTBEAT_REFS, refsByCluster } from '../../state/refs.js';
import { type Finding, ok, skipped, some, warning } from './finding.js';
import type { Inspection } from './inspection.js';

/** Cron ticks and `start-within` go by the minute. */
const TOLERATED_MS = 30_000;
const MEND = "Synchronize the clocks with NTP. Schedules, Jobs' deadlines and the ages in status go by them.";

/** The server read its clock between `before` and `after` on ours. */
export function checkServerClock(before: number, server: number | undefined, after: number): Finding {
  if (server === undefined)
    return skipped('clock', 'The API server does not tell its time.', 'Compare the clocks by hand.');
  const skewMs = Math.max(server - after, before - server);
  if (skewMs <= TOLERATED_MS) return ok('clock', "The API server's clock agrees with this one.");
  return warning(
    'clock',
    `The API server's clock is ${formatAge(skewMs)} ${server > after ? 'ahead of' : 'behind'} this one.`,
    MEND,
  );
}

/** A commit from the future shows a clock that is ahead. One that is behind shows only in heartbeats that still come. */
export function checkCommitClocks({ tips, store, ledger }: Inspection, readFrom: number, now: number): Finding[] {
  const timeOf = (tip: string): number => store.readCommit(tip).time;
  const ahead = [...tips].filter(([, tip]) => timeOf(tip) - now > TOLERATED_MS);
  const behind = [...refsByCluster(tips, HEARTBEAT_REFS)].filter(([cluster, tip]) => {
    const member = ledger?.members.get(cluster);
    if (member?.liveness !== 'Reporting') return false;
    return readFrom - timeOf(tip) > (MISSED_HEARTBEATS + 1) * member.heartbeatSeconds * 1000 + TOLERATED_MS;
  });
  const findings: Finding[] = [];
  if (ahead.length > 0) {
    const most = formatAge(ahead.reduce((ms, [, tip]) => Math.max(ms, timeOf(tip) - now), 0));
    findings.push(
      warning('clock', `Dated up to ${most} ahead of this clock: ${some(ahead.map(([ref]) => ref))}.`, MEND),
    );
  }
  if (behind.length > 0) {
    const message = `The ledger calls ${some(behind.map(([cluster]) => cluster))} reporting, but by this clock the heartbeats are overdue.`;
    findings.push(warning('clock', message, `Check that the hub is running. If it is: ${MEND}`));
  }
  return findings.length > 0 || tips.size === 0 ? findings : [ok('clock', 'The dates of the commits fit this clock.')];
}
