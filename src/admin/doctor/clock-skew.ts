import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import { formatAge } from '../../base/duration.js';
import { MISSED_HEARTBEATS } from '../../decide/members/members.js';
import { HEARTBEAT_REFS, refsByCluster } from '../../state/refs.js';
import { type Finding, listNames, ok, skipped, warning } from './finding.js';
import type { Inspection } from './inspection.js';

/** Clock skew below this is harmless, since cron schedules and `start-within` deadlines work in minutes. */
const TOLERATED_MS = 30_000;
const FIX_CLOCKS =
  "Synchronize the clocks with NTP. Cron schedules, Jobs' deadlines and the ages that gitmada status shows depend on them.";

/** `server` is the API server's time. `before` and `after` are this machine's times around the request that read it. */
export function checkServerClock(before: number, server: number | undefined, after: number): Finding {
  if (server === undefined)
    return skipped('clock', 'The API server does not tell its time.', 'Compare the clocks by hand.');
  const skewMs = Math.max(server - after, before - server);
  if (skewMs <= TOLERATED_MS) return ok('clock', "The API server's clock agrees with this one.");
  return warning(
    'clock',
    `The API server's clock is ${formatAge(skewMs)} ${server > after ? 'ahead of' : 'behind'} this one.`,
    FIX_CLOCKS,
  );
}

/**
 * Finds wrong clocks from commit dates. A commit dated in the future means that its writer's clock is ahead. An old
 * heartbeat from a cluster that the hub still sees reporting means that the cluster's clock is behind.
 */
export function checkCommitClocks({ tips, store, ledger }: Inspection, readFrom: number, now: number): Finding[] {
  const timeOf = (tip: string): number => store.readCommit(tip).time;
  const ahead = [...tips].filter(([, tip]) => timeOf(tip) - now > TOLERATED_MS);
  const behind = [...refsByCluster(tips, HEARTBEAT_REFS)].filter(([cluster, tip]) => {
    const member = ledger?.members.get(cluster);
    if (member?.liveness !== 'Reporting' || member.stateRepo === GATEWAY_REPO) return false;
    return readFrom - timeOf(tip) > (MISSED_HEARTBEATS + 1) * member.heartbeatSeconds * 1000 + TOLERATED_MS;
  });
  const findings: Finding[] = [];
  if (ahead.length > 0) {
    const most = formatAge(ahead.reduce((ms, [, tip]) => Math.max(ms, timeOf(tip) - now), 0));
    findings.push(
      warning(
        'clock',
        `The last commits of these refs are dated up to ${most} ahead of this machine's clock: ${listNames(ahead.map(([ref]) => ref))}.`,
        FIX_CLOCKS,
      ),
    );
  }
  if (behind.length > 0) {
    const message = `The heartbeats of ${listNames(behind.map(([cluster]) => cluster))} are overdue by this machine's clock, but the hub still records them as reporting.`;
    findings.push(warning('clock', message, `Check that the hub is running. If it is: ${FIX_CLOCKS}`));
  }
  return findings.length > 0 || tips.size === 0
    ? findings
    : [ok('clock', "The dates of the latest gitmada commits agree with this machine's clock.")];
}
