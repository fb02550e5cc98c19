import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Notifier } from '../api/source/notifier.js';
import { plural } from '../base/words.js';
import type { Findings } from './events/findings.js';
import { commitSubject } from './events/fleet-problems.js';
import { NO_CLUSTER, realClusters } from './events/problem.js';
import { type Ended, type Moment, closeIncidents, narrowed, openIncidents } from './incidents.js';
import { type Draft, type Finding, draftsOf, itemsOf, limited } from './messages.js';
import { enqueue } from './outbox.js';
import type { NotifierRecord } from './record/record.js';

const NEW: NotifierRecord = {
  digest: '',
  greetedAt: 0,
  incidents: [],
  ended: [],
  live: [],
  announcedAt: {},
  outbox: [],
};

export interface Advanced {
  readonly record: NotifierRecord;
  /** Something was announced or closed. Other changes, such as a cluster that joins an incident, can wait. */
  readonly isUrgent: boolean;
}

/** Brings one Notifier's record up to what the fleet shows now. */
export function advance(notifier: Notifier, findings: Findings, moment: Moment, before = NEW): Advanced {
  const isGreeting = before.digest !== notifier.digest;
  const start = isGreeting ? reconfigured(before, notifier, findings, moment.now) : before;
  const commits = findings.commits(start.live, start.incidents);
  const closed = closeIncidents(start, (incident) => findings.endingOf(incident, commits.undecided), moment);
  // Only a first greeting lists problems that have not lasted. As alerts, or after an edit, those would be false pages.
  // `hub --once` may be unable to record its timers, and so takes them for alerts too.
  const takesAll = before === NEW && (notifier.type !== 'Alertmanager' || moment.isOnce);
  const opened = openIncidents(closed.record, [...findings.problems, ...commits.failed], moment, takesAll);
  const live = (notifier.events.includes('CommitLive') ? commits.live : []).map(({ commit, message }): Finding => ({
    event: 'CommitLive',
    subject: commitSubject(commit),
    clusters: NO_CLUSTER,
    reason: 'Live',
    message,
  }));
  const endings = closed.ended.flatMap((each) => endingsOf(each, notifier));
  const drafts = isGreeting
    ? [greeting(notifier, opened.record, findings), ...draftsOf([...endings, ...(takesAll ? [] : opened.news)])]
    : draftsOf([...endings, ...opened.news, ...live]);
  const next = { ...opened.record, live: commits.live.length > 0 ? commits.known : start.live };
  const record =
    notifier.type === 'Alertmanager' ? next : enqueue(next, drafts, { ...moment, commit: findings.commit });
  return {
    record,
    isUrgent:
      drafts.length + closed.ended.length + commits.live.length > 0 || record.outbox.length > before.outbox.length,
  };
}

/** Forgets the incidents that the Notifier no longer selects, and the failures of its old receiver. */
function reconfigured(before: NotifierRecord, notifier: Notifier, findings: Findings, now: number): NotifierRecord {
  const { claim, attempts, failure, overflow, outbox, ...rest } = narrowed(
    before,
    (each) => findings.selected(each),
    now,
  );
  const pending =
    notifier.type === 'Alertmanager'
      ? { outbox: [] }
      : { overflow, outbox: outbox.filter(({ event }) => event !== 'NotifierReady') };
  // A hub may be sending the outbox at this moment, so a claim stays unless its turn has failed.
  return { ...rest, ...pending, claim: failure ? undefined : claim, digest: notifier.digest, greetedAt: now };
}

function greeting({ name }: Notifier, { incidents }: NotifierRecord, { problems }: Findings): Draft {
  const standing = incidents.length > 0 ? plural(incidents.length, 'problem is', 'problems are') : 'No problem is';
  return {
    event: 'NotifierReady',
    // A problem that has not lasted yet is not listed, and is not denied either.
    title: `Notifier ${name} works${incidents.length === 0 && problems.length > 0 ? '' : `. ${standing} open`}`,
    ...limited(itemsOf(incidents)),
    next: incidents.length > 0 ? 'Run: gitmada status' : '',
  };
}

const ENDINGS = {
  WorkloadFailed: ['WorkloadRecovered', 'WorkloadRemoved'],
  ClusterSilent: ['ClusterReturned', 'ClusterRemoved'],
} as const;

function endingsOf({ incident, recovered, removed, remaining }: Ended, { events }: Notifier): Finding[] {
  const { event, subject, reason } = incident;
  if (event !== 'WorkloadFailed' && event !== 'ClusterSilent') return [];
  const [back, gone] = ENDINGS[event];
  const others = ClusterSet.of(realClusters(remaining));
  const message = others.size > 0 ? `Not known to have recovered on ${others.toString()}` : '';
  const all: Finding[] = [
    { event: back, subject, clusters: recovered, reason, message },
    { event: gone, subject, clusters: removed, reason, message },
  ];
  return events.includes(back) ? all.filter(({ clusters }) => clusters.size > 0) : [];
}
