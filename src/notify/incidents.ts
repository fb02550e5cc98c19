// Decides which problems are news to a Notifier, and which have ended.
import { ClusterSet, clustersOf } from '../api/ledger/cluster-set.js';
import { groupBy } from '../base/collections.js';
import type { Ending } from './events/endings.js';
import { GRACE_MS } from './events/grace.js';
import { MINUTE, NO_CLUSTER, type Problem, SECOND, incidentId } from './events/problem.js';
import type { EndedIncident, Incident, NotifierRecord } from './record/record.js';
import { type Ages, type Timers, olderThan } from './timers.js';

/** A cluster that fails for a known cause joins the incident without a message, if the last did so this recently. */
const JOIN_MS = 15 * MINUTE;
const LONGEST_JOIN_MS = 60 * MINUTE;
/** How long a problem must stay away: on all its clusters, on only some, and if it has come back before. */
const CLEAR_MS = MINUTE;
const PARTLY_CLEAR_MS = 10 * MINUTE;
const FLAPPING_CLEAR_MS = 30 * MINUTE;
/** How long an incident that has ended is remembered. If it comes back in this time, it is flapping. */
const REMEMBER_MS = 60 * MINUTE;
/** A message waits for others of its event that are due within a minute, but only this long. */
const GATHER_MS = 90 * SECOND;
/** It waits longer if the event was announced lately, so that a slow wave of failures makes few messages. */
const GATHER_AGAIN_MS = 5 * MINUTE;

export interface Moment {
  /** Starts the names of the Notifier's timers. */
  readonly name: string;
  readonly now: number;
  readonly timers: Timers;
  /** `hub --once` may not run again for an hour, so it skips the short waits. */
  readonly isOnce: boolean;
}

interface Candidate {
  readonly event: string;
  /** Negative until it is due. */
  readonly overdueMs: number;
}

/** A stored time may be far in the future, from a hub whose clock was wrong. That must not silence anything. */
const isWithin = (ms: number, time: number, now: number): boolean => Math.abs(now - time) < ms;

const waitOf = (ms: number, { isOnce }: Moment): number => (isOnce && ms <= MINUTE ? 0 : ms);

/** The candidates to announce now. `prefix` tells the ends of an event from its starts in `announcedAt`. */
function due<Each extends Candidate>(all: Each[], record: NotifierRecord, prefix: string, moment: Moment): Each[] {
  return [...groupBy(all, ({ event }) => event)].flatMap(([event, alike]) => {
    const isRecent = isWithin(GATHER_AGAIN_MS + GATHER_MS, record.announcedAt[prefix + event] ?? 0, moment.now);
    const isMoreComing = !moment.isOnce && alike.some(({ overdueMs }) => overdueMs < 0 && overdueMs >= -MINUTE);
    moment.timers.isClose ||= isMoreComing;
    const isLate = alike.some(({ overdueMs }) => overdueMs >= (isRecent ? GATHER_AGAIN_MS : GATHER_MS));
    return isMoreComing && !isLate ? [] : alike.filter(({ overdueMs }) => overdueMs >= 0);
  });
}

const stamped = (record: NotifierRecord, prefix: string, all: Candidate[], now: number): Record<string, number> =>
  Object.fromEntries([
    ...Object.entries(record.announcedAt),
    ...all.map(({ event }) => [prefix + event, now]),
  ]) as Record<string, number>;

/**
 * Opens and extends incidents, and returns the problems to announce. With `takesAll`, every problem that the Notifier
 * does not know yet is taken at once, because the greeting lists them.
 */
export function openIncidents(
  record: NotifierRecord,
  problems: readonly Problem[],
  moment: Moment,
  takesAll = false,
): { record: NotifierRecord; news: Problem[] } {
  const { now } = moment;
  const incidents = new Map(record.incidents.map((incident) => [incidentId(incident), incident]));
  const candidates: (Candidate & { problem: Problem })[] = [];
  for (const [id, alike] of groupBy(problems, incidentId)) {
    const ages = moment.timers.agesOf(`${moment.name} ${id}`, clustersOf(alike));
    for (const each of alike) {
      const { problem, overdueMs } = takesAll ? { problem: each, overdueMs: 0 } : lasting(each, ages, moment);
      const incident = incidents.get(id);
      if (!incident || isNews(problem, incident, now)) candidates.push({ event: problem.event, overdueMs, problem });
      else if (overdueMs >= 0) incidents.set(id, extended(incident, problem, now));
    }
  }
  const announced = due(candidates, record, '', moment);
  const ended = groupBy(record.ended, incidentId);
  for (const [id, news] of groupBy(
    announced.map(({ problem }) => problem),
    incidentId,
  )) {
    const start = incidents.get(id) ?? opened(news, now);
    const isBack = ended
      .get(id)
      ?.some(
        ({ clusters, endedAt }) => isWithin(REMEMBER_MS, endedAt, now) && clustersOf(news).intersect(clusters).size > 0,
      );
    const [{ reason, message, impact }] = news as [Problem];
    const grown = news.reduce((incident, problem) => extended(incident, problem, now), start);
    incidents.set(id, { ...grown, reason, message, impact, announcedAt: now, ...(isBack && { isFlapping: true }) });
  }
  return {
    record: { ...record, incidents: [...incidents.values()], announcedAt: stamped(record, '', announced, now) },
    news: announced.map(({ problem }) => problem),
  };
}

/** Where a problem with a clear cause has lasted on one cluster, it counts on all. A vague one must last on each. */
function lasting(problem: Problem, ages: Ages, moment: Moment): { problem: Problem; overdueMs: number } {
  const graceMs = waitOf(problem.graceMs, moment);
  const ageMs = ages.find(({ clusters }) => clusters.intersect(problem.clusters).size > 0)?.ageMs ?? 0;
  const isVague = problem.graceMs > GRACE_MS.diagnosed && ageMs >= graceMs;
  const clusters = isVague ? problem.clusters.intersect(olderThan(ages, graceMs)) : problem.clusters;
  return { problem: { ...problem, clusters }, overdueMs: ageMs - graceMs };
}

function isNews({ clusters, reason, impact }: Problem, incident: Incident, now: number): boolean {
  const isJoining = isWithin(JOIN_MS, incident.grewAt, now) && isWithin(LONGEST_JOIN_MS, incident.announcedAt, now);
  const isNewReason = !incident.reasons.includes(reason);
  if (impact === 'Outage' && clusters.minus(incident.outage).size > 0 && (incident.outage.size === 0 || !isJoining))
    return true;
  return clusters.minus(incident.clusters).size > 0 ? isNewReason || !isJoining : isNewReason && !isJoining;
}

function opened(news: readonly Problem[], now: number): Incident {
  const [{ graceMs, ...first }] = news as [Problem];
  const clusters = clustersOf(news);
  const origin = clusters.size === 1 && clusters !== NO_CLUSTER ? clusters.names[0] : undefined;
  return { ...first, since: now, announcedAt: now, grewAt: now, reasons: [], outage: ClusterSet.EMPTY, origin };
}

function extended(incident: Incident, problem: Problem, now: number): Incident {
  const clusters = ClusterSet.union([incident.clusters, problem.clusters]);
  return {
    ...incident,
    clusters,
    grewAt: clusters === incident.clusters ? incident.grewAt : now,
    reasons: [...new Set([...incident.reasons, problem.reason])],
    outage: problem.impact === 'Outage' ? ClusterSet.union([incident.outage, problem.clusters]) : incident.outage,
  };
}

export interface Ended extends Ending {
  readonly incident: Incident;
  /** The clusters on which the incident goes on. */
  readonly remaining: ClusterSet;
}

/** Closes incidents, or the parts of them, that have been over for long enough. */
export function closeIncidents(
  record: NotifierRecord,
  endingOf: (incident: Incident) => Ending,
  moment: Moment,
): { record: NotifierRecord; ended: Ended[] } {
  const candidates = record.incidents.flatMap((incident) => {
    const { recovered, removed } = endingOf(incident);
    const ages = moment.timers.agesOf(
      `${moment.name} end of ${incidentId(incident)}`,
      ClusterSet.union([recovered, removed]),
    );
    const { clusters, overdueMs } = cleared(incident, ages, moment);
    const ending = { recovered: recovered.intersect(clusters), removed: removed.intersect(clusters) };
    const remaining = incident.clusters.minus(clusters);
    return ages.length === 0 ? [] : { event: incident.event, overdueMs, incident, remaining, ...ending };
  });
  const ended = due(candidates, record, 'end of ', moment);
  const announcedAt = stamped(record, 'end of ', ended, moment.now);
  const remaining = new Map(ended.map((each) => [each.incident, each.remaining]));
  return {
    record: { ...narrowed(record, (each) => remaining.get(each) ?? each.clusters, moment.now), announcedAt },
    ended,
  };
}

/** A recovery that reaches the clusters one by one is announced when it is complete, or has stopped spreading. */
function cleared(incident: Incident, ages: Ages, moment: Moment): { clusters: ClusterSet; overdueMs: number } {
  const [oldestMs, newestMs] = [ages[0]?.ageMs ?? 0, ages.at(-1)?.ageMs ?? 0];
  const clearMs = waitOf(incident.isFlapping ? FLAPPING_CLEAR_MS : CLEAR_MS, moment);
  const isWhole = clustersOf(ages) === incident.clusters;
  const settledMs = newestMs - (isWhole ? clearMs : Math.max(clearMs, PARTLY_CLEAR_MS));
  // One cluster that keeps coming and going must not hold back the recovery of the others.
  const overdueMs = Math.max(settledMs, oldestMs - clearMs - FLAPPING_CLEAR_MS);
  return { clusters: olderThan(ages, settledMs >= 0 ? clearMs : FLAPPING_CLEAR_MS), overdueMs };
}

/** Limits each incident to some of its clusters, and remembers the rest as ended. */
export function narrowed(
  record: NotifierRecord,
  keep: (incident: Incident) => ClusterSet,
  now: number,
): NotifierRecord {
  const [incidents, ended]: [Incident[], EndedIncident[]] = [[], []];
  for (const incident of record.incidents) {
    const clusters = keep(incident);
    if (clusters.size > 0) incidents.push({ ...incident, clusters, outage: incident.outage.intersect(clusters) });
    if (clusters !== incident.clusters)
      ended.push({ ...incident, clusters: incident.clusters.minus(clusters), endedAt: now });
  }
  if (ended.length === 0) return record;
  return {
    ...record,
    incidents,
    ended: [...record.ended.filter(({ endedAt }) => isWithin(REMEMBER_MS, endedAt, now)), ...ended],
  };
}
