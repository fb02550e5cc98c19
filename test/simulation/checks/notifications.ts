import { describeResource, identityOf } from '../../../src/api/kubernetes/identity.js';
import { healthStateOf } from '../../../src/api/protocol/health-state.js';
import { workReasonInfo } from '../../../src/api/protocol/reasons.js';
import type { Message } from '../../../src/notify/record/record.js';
import { NOTIFICATIONS_REF } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import type { Fault } from '../history/history.js';
import { HOOK_MARK } from '../world/notifier.js';
import type { World } from '../world/world.js';
import type { ShownStatus } from './status.js';

const FAILURES = ['WorkloadFailed', 'JobFailed', 'JobLost', 'ClusterSilent'];
const RECOVERIES = ['WorkloadRecovered', 'ClusterReturned'];
const REMOVALS = ['WorkloadRemoved', 'ClusterRemoved'];

/** Compares what a Notifier is told with what the status has shown. A place is `SUBJECT on CLUSTER`. */
export class NotificationCheck {
  /** The places that fail now, have ever failed, and have been well since they failed. */
  #failing = new Set<string>();
  readonly #hasFailed = new Set<string>();
  readonly #hasMended = new Set<string>();
  /** The subjects whose last news was bad. A list that was cut stands for all subjects. */
  readonly #announced = new Set<string>();
  #isListCut = false;
  readonly #copies = new Map<string, number>();
  /** Each fault of a hub or of git can make a hub send something again. */
  #excuses: number;

  constructor(private readonly world: World) {
    const { notifier, flaky } = world.history.setup;
    this.#excuses = flaky ? Infinity : 0;
    if (!notifier) return;
    const search = (text: string, where: string) =>
      [HOOK_MARK, btoa(HOOK_MARK)].some((form) => text.includes(form)) &&
      world.violate('secrets', `A Notifier's credential is readable in ${where}`);
    world.on('log', (text: string) => search(text, 'a log'));
    world.repository.onObject(({ data }) => search(data.toString('latin1'), 'git'));
    // A fleet in which the hubs keep pushing the record is not quiet.
    world.repository.onRef(({ ref }) => ref === NOTIFICATIONS_REF && (world.lastChangeAt = world.scheduler.now));
    world.on('fault', (fault: Fault) => {
      if ('who' in fault ? fault.who.startsWith('hub') : !('cluster' in fault)) this.#excuses++;
    });
    world.on('status', (shown: ShownStatus) => this.#onStatus(shown));
    world.on('acknowledged', (_, cluster: string, report: string) => this.#onAcknowledged(cluster, report));
    world.on('notification', (message: Message) => this.#onMessage(message));
  }

  /** The failures that the status shows, and that the Notifier has not been told about. */
  unannounced(): string[] {
    const subjects = [...this.#failing].map((place) => place.split(' on ')[0]);
    return this.#isListCut ? [] : subjects.filter((subject) => !this.#announced.has(subject));
  }

  #onStatus({ fleet, statuses }: ShownStatus): void {
    const [failing, well] = [new Set<string>(), new Set<string>()];
    for (const { name, liveness, leaving } of fleet.ledger.members.values()) {
      const place = `Cluster ${name} on ${name}`;
      const isBad = liveness === 'Silent' || fleet.readFailures.has(name) || fleet.reports.get(name)?.refusal;
      if (!leaving && isBad) failing.add(place);
      if (liveness === 'Reporting') well.add(place);
    }
    for (const { key, groups } of statuses)
      for (const { state, reason, clusters } of groups)
        for (const name of clusters.names) {
          const place = `${describeResource(identityOf(key))} on ${name}`;
          if (['Failed', 'Unhealthy'].includes(state) && reason !== 'WorkRefused') failing.add(place);
          if (reason === 'Flapping') this.#hasFailed.add(place);
          if (state === 'Healthy' || state === 'Held') well.add(place);
        }
    for (const place of well) if (this.#hasFailed.has(place) && !failing.has(place)) this.#hasMended.add(place);
    for (const place of failing) this.#hasFailed.add(place);
    this.#failing = failing;
  }

  /** A hub also announces what its gateway has been told, which a later report may replace before it reaches git. */
  #onAcknowledged(cluster: string, report: string): void {
    for (const [key, work] of readReport(this.world.branches.store, report).works) {
      const place = `${describeResource(identityOf(key))} on ${cluster}`;
      const state = work.applied ? healthStateOf(work) : workReasonInfo(work.reason).state;
      if (state === 'Healthy' && this.#hasFailed.has(place)) this.#hasMended.add(place);
      if (['Failed', 'Unhealthy'].includes(state)) this.#hasFailed.add(place);
    }
  }

  #onMessage({ id, event, title, items, omitted }: Message): void {
    const { world } = this;
    // Whatever their ids, a Notifier is greeted once, and a commit is live once.
    const what = event === 'NotifierReady' ? event : event === 'CommitLive' ? JSON.stringify(items) : id;
    this.#copies.set(what, (this.#copies.get(what) ?? 0) + 1);
    if (this.#copies.get(what) > 1 + this.#excuses) world.violate('notifications', `"${title}" was sent again`);
    this.#isListCut ||= omitted > 0 || items.some(({ subjects, subjectCount }) => subjectCount > subjects.length);
    for (const item of items)
      for (const subject of item.subjects.map(describeResource)) {
        if (FAILURES.includes(item.event)) this.#announced.add(subject);
        if (FAILURES.includes(item.event)) world.count('failures announced');
        if ([...RECOVERIES, ...REMOVALS].includes(item.event) && !item.message && !this.#excuses)
          this.#announced.delete(subject);
        if (RECOVERIES.includes(item.event) && item.subjectCount === 1) this.#checkRecovery(subject, item.clusters);
      }
  }

  #checkRecovery(subject: string, clusters: readonly string[]): void {
    for (const place of clusters.map((cluster) => `${subject} on ${cluster}`)) {
      if (this.#hasMended.has(place)) this.world.count('recoveries announced');
      else this.world.violate('notifications', `${place} is said to have recovered, which the status never showed`);
    }
  }
}
