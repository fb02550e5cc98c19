import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { defaultPushesPerMinute } from '../../api/protocol/cluster-access.js';
import { heartbeatSeconds } from '../../decide/members/members.js';
import { type Finding, failure, ok, skipped, warning } from './finding.js';
import type { Inspection } from './inspection.js';

/** GitHub's recommended limit for one repository. Other hosts publish no figure. */
const POLLS_PER_MINUTE = 900;

const rate = (perMinute: number): string => String(Number(perMinute.toPrecision(3)));

/** Checks the pushes and polls that each state repository gets from an idle fleet. */
export function checkBudget({ source, clustersByRepo, gateway, flags }: Inspection): Finding[] {
  if (gateway) return [];
  if (!source) return [skipped('budget', 'The push budget needs the source.', 'Run doctor for the hub.')];
  const repositories = [...clustersByRepo].filter(
    ([, clusters]) => flags.cluster === undefined || clusters.some(({ name }) => name === flags.cluster),
  );
  return repositories.flatMap(([url, clusters]) => {
    const budget = source.fleet.pushesPerMinute ?? defaultPushesPerMinute(url);
    const heartbeats = clusters.reduce(
      (sum, cluster) => sum + 60 / heartbeatSeconds(cluster, clusters.length, budget),
      0,
    );
    const polls = ((clusters.length + 1) * 60_000) / flags.interval;
    const message = `${url} gets ${rate(heartbeats)} heartbeats a minute, of ${budget} pushes, and ${rate(polls)} polls.`;
    const fix = `Lengthen or remove ${ANNOTATIONS.heartbeat}, spread the clusters over state repositories, or raise Fleet.spec.pushesPerMinute if the host takes more.`;
    const findings: Finding[] = [];
    // Round away floating-point error, which could put a fleet that is exactly at the limit above it.
    const share = Number((heartbeats / budget).toFixed(6));
    if (share > 1) findings.push(failure('budget', `${message} The heartbeats alone are too many.`, fix));
    else if (share > 0.5)
      findings.push(
        warning('budget', `${message} The heartbeats leave under half of that push budget for Works and reports.`, fix),
      );
    if (polls > POLLS_PER_MINUTE) {
      const seconds = Math.ceil(((clusters.length + 1) * 60) / POLLS_PER_MINUTE);
      const tooMany = `${url} gets ${rate(polls)} polls a minute, and a git host may throttle more than ${POLLS_PER_MINUTE} a minute.`;
      findings.push(warning('budget', tooMany, `Give the agents --interval ${seconds}s, or more state repositories.`));
    }
    return findings.length > 0 ? findings : [ok('budget', message)];
  });
}
