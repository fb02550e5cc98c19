import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { ProblemEvent } from '../../api/source/notifier.js';
import { isoTime } from '../../base/time.js';
import type { Endpoint } from '../delivery/credentials.js';
import type { Payload } from '../delivery/post.js';
import { MINUTE, realClusters } from '../events/problem.js';
import { draftsOf } from '../messages.js';
import type { Incident, NotifierRecord } from '../record/record.js';

const API_PATH = '/api/v2/alerts';
const BATCH = 200;
const GREETING_MS = 5 * MINUTE;
const CRITICAL: readonly ProblemEvent[] = ['WorkloadFailed', 'ClusterSilent', 'JobLost'];

export interface Alert {
  readonly labels: Readonly<Record<string, string | undefined>>;
  readonly annotations: Readonly<Record<string, string | undefined>>;
  readonly startsAt: string;
  readonly endsAt: string;
}

export interface Alerts {
  readonly firing: readonly Alert[];
  readonly resolved: readonly Alert[];
}

interface AlertContext {
  readonly notifier: string;
  readonly fleet: string;
  readonly now: number;
  /** How long an alert lasts if no hub sends it again. */
  readonly lifetimeMs: number;
}

export function alertsOf({ incidents, ended, greetedAt }: NotifierRecord, context: AlertContext): Alerts {
  const { notifier, fleet, now, lifetimeMs } = context;
  const byLabels = (alerts: Alert[]): Map<string, Alert> =>
    new Map(alerts.map((it) => [JSON.stringify(it.labels), it]));
  const firing = byLabels(incidents.flatMap((incident) => alertsOfIncident(incident, now + lifetimeMs, context)));
  const resolved = byLabels(
    ended.flatMap((incident) => alertsOfIncident(incident, Math.min(incident.endedAt, now), context)),
  );
  const greeting: Alert = {
    labels: { alertname: 'GitmadaNotifierReady', severity: 'info', notifier, fleet },
    annotations: { summary: `Notifier ${notifier} works` },
    startsAt: isoTime(greetedAt),
    endsAt: isoTime(greetedAt + GREETING_MS),
  };
  return {
    firing: [...firing.values(), ...(Math.abs(now - greetedAt) < GREETING_MS ? [greeting] : [])],
    resolved: [...resolved].flatMap(([labels, alert]) => (firing.has(labels) ? [] : alert)),
  };
}

/**
 * Labels identify an alert, so they must not change while it fires. An incident that began on one cluster has an alert
 * with that cluster's name. All its other clusters share one alert without a name.
 */
function alertsOfIncident(incident: Incident, endsAt: number, { notifier, fleet, now }: AlertContext): Alert[] {
  const { event, subject, origin, reason, impact, since } = incident;
  const first = ClusterSet.of(origin === undefined ? [] : [origin]).intersect(incident.clusters);
  const parts = [
    { cluster: origin, clusters: first },
    { cluster: undefined, clusters: incident.clusters.minus(first) },
  ];
  const { kind, name, namespace = kind === 'Namespace' ? name : undefined } = subject;
  const severity = CRITICAL.includes(event) ? 'critical' : 'warning';
  // A fix that fails too is a new commit, and should not resolve the alert.
  const about = kind === 'Commit' ? {} : { namespace, kind, name };
  return parts
    .filter(({ clusters }) => clusters.size > 0)
    .flatMap(({ cluster, clusters }) =>
      draftsOf([{ ...incident, clusters }]).map(({ title, items, next }) => ({
        labels: { alertname: `Gitmada${event}`, severity, notifier, fleet, cluster, ...about },
        annotations: {
          summary: title,
          description: items[0]?.message,
          next_step: next,
          reason: items[0]?.reason ?? reason,
          impact,
          cluster_count: String(realClusters(clusters).length),
        },
        startsAt: isoTime(Math.min(since, now, endsAt)),
        endsAt: isoTime(endsAt),
      })),
    );
}

/** There is always one batch. An empty one shows whether Alertmanager can be reached, before an alert depends on it. */
export function alertBatches(alerts: readonly Alert[], skewMs: number): Payload[] {
  const shift = (time: string): string => isoTime(Date.parse(time) + skewMs);
  const shifted = alerts.map((it) => ({ ...it, startsAt: shift(it.startsAt), endsAt: shift(it.endsAt) }));
  return Array.from({ length: Math.ceil(alerts.length / BATCH) || 1 }, (_, index) => ({
    body: JSON.stringify(shifted.slice(index * BATCH, (index + 1) * BATCH)),
  }));
}

export function alertsEndpoint(endpoint: Endpoint): Endpoint {
  const url = new URL(endpoint.url);
  const path = url.pathname.replace(/\/+$/, '');
  url.pathname = path.endsWith(API_PATH) ? path : path + API_PATH;
  return { ...endpoint, url };
}
