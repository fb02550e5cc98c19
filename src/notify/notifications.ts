import type { Diagnostic } from '../api/diagnostics.js';
import { defaultPushesPerMinute } from '../api/protocol/cluster-access.js';
import type { Notifier } from '../api/source/notifier.js';
import { sameJson } from '../base/json.js';
import type { HubView } from '../fleet/fleet-state.js';
import { waitAtMost, withTimeout } from '../runtime/timeout.js';
import { Trigger } from '../runtime/trigger.js';
import type { HubAgeKeys } from '../secrets/keys.js';
import { AlertSender } from './delivery/alert-sender.js';
import { Channel, type DeliveryResult } from './delivery/channel.js';
import { CredentialError, CredentialReader, type HubFiles } from './delivery/credentials.js';
import { OutboxSender } from './delivery/outbox-sender.js';
import type { Post } from './delivery/post.js';
import { MINUTE, SECOND } from './events/problem.js';
import { type Look, type Observation, Observer } from './observer.js';
import { alertsOf } from './receivers/alertmanager.js';
import type { RecordRefOptions } from './record/record-ref.js';
import type { FleetRecord, NotifierRecord } from './record/record.js';
import { Recorder, type Urgency } from './record/recorder.js';

/** The record is read before each write, and otherwise this often. */
const READ_MS = MINUTE;
const MAX_RACES = 3;
/** How long `hub --once` waits for receivers, and how long a stopping hub waits to record what it has sent. */
const ONCE_MS = 30 * SECOND;
const STOP_MS = 2 * SECOND;
/** An alert that expires looks resolved, so it outlasts a hub's restart, or the day between two runs of `hub --once`. */
const ALERT_LIFETIME_MS = { running: 60 * MINUTE, once: 25 * 60 * MINUTE };

export interface NotificationsOptions extends RecordRefOptions {
  readonly post: Post;
  readonly files?: HubFiles;
  readonly isOnce: boolean;
  readonly onResult?: (notifier: string, result: DeliveryResult) => void;
}

interface Receiver {
  notifier: Notifier;
  readonly channel: Channel;
  readonly outbox: OutboxSender;
  readonly alerts: AlertSender;
}

interface Change {
  readonly record: FleetRecord;
  readonly urgency: Urgency;
  /** The receivers whose outbox the change claims, and the claim's id. */
  readonly claimed: readonly Receiver[];
  readonly claim: string;
}

/** Tells the Notifiers what the hub sees. Runs in its own loop, so that no receiver ever delays a decision. */
export class Notifications {
  readonly #receivers = new Map<string, Receiver>();
  readonly #recorder: Recorder;
  readonly #observer: Observer;
  readonly #credentials: CredentialReader;
  readonly #trigger: Trigger;
  readonly #sending = new AbortController();
  #observation?: Observation;
  /** An urgent change could not be written yet. */
  #isBehind = false;

  constructor(private readonly options: NotificationsOptions) {
    this.#recorder = new Recorder(options);
    this.#observer = new Observer(options);
    this.#credentials = new CredentialReader(options.files);
    this.#trigger = new Trigger(options.clock);
  }

  /** For metrics. */
  get state(): { isUnrecorded: boolean; notifiers: { name: string; isFailing: boolean; queued: number }[] } {
    const { record, isUnrecorded } = this.#recorder;
    const notifiers = [...this.#receivers].map(([name, { channel }]) => {
      const { failure, outbox = [] } = record.notifiers.get(name) ?? {};
      return { name, isFailing: failure !== undefined || !channel.credentials, queued: outbox.length };
    });
    return { isUnrecorded, notifiers };
  }

  /** Call after each step of the hub. `at` is when the step began, by the monotonic clock. */
  observe(hub: { view?: HubView; ageKeys?: HubAgeKeys }, diagnostics: readonly Diagnostic[], at: number): void {
    const { view, ageKeys } = hub;
    if (!view?.ledger || !view.source) return;
    this.#observation = { view, ledger: view.ledger, source: view.source, ageKeys, diagnostics, at };
    if (this.#hasWork() && (this.#isBehind || this.#observer.isWorthApplying(view))) this.#trigger.fire(SECOND);
  }

  /** Sends until the signal aborts. Never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.#step(signal);
      await this.#trigger.wait(this.#hasWork() ? READ_MS : Infinity, signal);
    }
    await this.#finish(STOP_MS);
  }

  /** Sends what is due, for `hub --once`. A failure is logged, not thrown. */
  async flush(signal: AbortSignal): Promise<void> {
    await this.#step(signal);
    const stop = (): void => this.#sending.abort();
    signal.addEventListener('abort', stop);
    if (!signal.aborted) await waitAtMost(ONCE_MS, this.options.clock, this.#deliveries());
    signal.removeEventListener('abort', stop);
    await this.#finish(signal.aborted ? STOP_MS : ONCE_MS);
  }

  #hasWork(): boolean {
    return (this.#observation?.source.notifiers.length ?? 0) + this.#recorder.record.notifiers.size > 0;
  }

  #deliveries(): Promise<unknown> {
    return Promise.all([...this.#receivers.values()].flatMap(({ channel }) => channel.delivery ?? []));
  }

  /** Stops sending, and records what was sent, so that the next hub does not send it again. */
  async #finish(limitMs: number): Promise<void> {
    const { clock } = this.options;
    this.#sending.abort();
    await waitAtMost(STOP_MS, clock, this.#deliveries());
    if (this.#outcomes()) await withTimeout(limitMs, clock, (signal) => this.#update(() => this.#outcomes(), signal));
  }

  async #step(signal: AbortSignal): Promise<void> {
    if (!this.#observation || !this.#hasWork()) return;
    const { clock, logger, remote, isOnce } = this.options;
    try {
      const observation = await this.#observer.look(this.#observation);
      await this.#follow(observation);
      this.#recorder.pushesPerMinute = observation.source.fleet.pushesPerMinute ?? defaultPushesPerMinute(remote.url);
      const isFresh = clock.elapsed() - this.#recorder.readAt < READ_MS - SECOND;
      if (isFresh && !this.#change(observation)) return;
      await this.#update(() => this.#change(observation), signal);
      // Alerts do no harm when they are repeated, so a run that could not push still sends them.
      this.#sendAlerts(
        isOnce ? this.#observer.apply(this.#recorder.record, observation, 0).record : this.#recorder.record,
      );
    } catch (err) {
      logger.error({ err }, 'A step of the notifications failed, and will be retried');
    }
  }

  /** Keeps a receiver for each Notifier, with its current credentials. */
  async #follow({ source, ageKeys }: Observation): Promise<void> {
    for (const name of this.#receivers.keys())
      if (!source.notifiers.some((each) => each.name === name)) this.#receivers.delete(name);
    for (const notifier of source.notifiers) {
      const receiver = this.#receivers.get(notifier.name) ?? this.#newReceiver(notifier);
      if (receiver.notifier.digest !== notifier.digest) receiver.channel.reportAgain();
      this.#receivers.set(notifier.name, Object.assign(receiver, { notifier }));
      const credentials = await this.#credentials.read(notifier, source, ageKeys).catch((error: unknown) => {
        if (error instanceof CredentialError) return error;
        throw error;
      });
      receiver.channel.setCredentials(credentials);
    }
  }

  #newReceiver(notifier: Notifier): Receiver {
    const { logger, onResult } = this.options;
    const channel = new Channel({
      ...this.options,
      logger: logger.child({ notifier: notifier.name }),
      signal: this.#sending.signal,
      onResult: (result) => onResult?.(notifier.name, result),
      onOutcome: () => this.#trigger.fire(),
    });
    return { notifier, channel, outbox: new OutboxSender(channel), alerts: new AlertSender(channel) };
  }

  /** Reads the record, writes the change to it, and starts the turns that the change claims. */
  async #update(changeOf: () => Change | undefined, signal: AbortSignal): Promise<void> {
    for (let races = 0; races < MAX_RACES && (await this.#recorder.read(signal)); races++) {
      const change = changeOf();
      if (!change || (await this.#write(change, signal)) !== 'Lost') return;
    }
  }

  async #write({ record, urgency, claimed, claim }: Change, signal: AbortSignal): ReturnType<Recorder['write']> {
    // A delivery may end during the push. Its outcome is then left for the next one.
    const outcomes = [...this.#receivers.values()].map(({ channel }) => ({ channel, outcome: channel.outcome }));
    for (const { outbox } of claimed) outbox.claiming(claim);
    const result = await this.#recorder.write(record, urgency, signal);
    if (result !== 'Done') return result;
    for (const { channel, outcome } of outcomes) if (channel.outcome === outcome) channel.outcome = undefined;
    for (const { notifier, outbox } of claimed) outbox.takeTurn(notifier, record.notifiers.get(notifier.name)?.outbox);
    return result;
  }

  /** The next write, if one is needed and the push budget allows it. */
  #change(observation: Look): Change | undefined {
    const recorder = this.#recorder;
    const outcomes = this.#outcomes();
    const observed = this.#observer.apply(outcomes?.record ?? recorder.record, observation, recorder.foreignAt);
    const claim = this.options.clock.random().toString(36).slice(2);
    // The record of a new or edited Notifier starts without a failure, so it needs the outcome again.
    const record = this.#mapped(observed.record, (it, each) => it.outbox.claim(it.channel.withOutcome(each), claim));
    const claimed = [...this.#receivers].flatMap(([name, it]) =>
      record.notifiers.get(name)?.claim?.id === claim ? it : [],
    );
    const urgency = observed.isUrgent || claimed.length > 0 ? 'Urgent' : 'Quiet';
    this.#isBehind = urgency === 'Urgent' || outcomes !== undefined;
    const isNeeded = this.#isBehind || recorder.needsRepair || !isSame(record, recorder.record, this.options.isOnce);
    return isNeeded && recorder.mayWrite(urgency) && (urgency === 'Urgent' || !outcomes)
      ? { record, urgency, claimed, claim }
      : outcomes;
  }

  /** The write that records only what this hub's deliveries have led to. */
  #outcomes(): Change | undefined {
    const { record: before } = this.#recorder;
    const record = this.#mapped(before, ({ channel, outbox }, each) => outbox.settle(channel.withOutcome(each)));
    if (!isSame(record, before, false))
      return this.#recorder.mayWrite('Outcome') ? { record, urgency: 'Outcome', claimed: [], claim: '' } : undefined;
    for (const [name, { channel, notifier }] of this.#receivers)
      if (before.notifiers.get(name)?.digest === notifier.digest) channel.outcome = undefined;
    return undefined;
  }

  #mapped(record: FleetRecord, change: (receiver: Receiver, each: NotifierRecord) => NotifierRecord): FleetRecord {
    const entries = [...record.notifiers].map(([name, each]): [string, NotifierRecord] => {
      const receiver = this.#receivers.get(name);
      return [name, receiver ? change(receiver, each) : each];
    });
    return { ...record, notifiers: new Map(entries) };
  }

  #sendAlerts({ notifiers, position }: FleetRecord): void {
    const { clock, isOnce } = this.options;
    const context = {
      fleet: position?.fleetId ?? '',
      now: clock.now(),
      lifetimeMs: ALERT_LIFETIME_MS[isOnce ? 'once' : 'running'],
    };
    for (const [name, { notifier, alerts }] of this.#receivers) {
      const record = notifier.type === 'Alertmanager' ? notifiers.get(name) : undefined;
      if (record) alerts.send(alertsOf(record, { ...context, notifier: name }));
    }
  }
}

/** A later position alone is not worth a push. */
function isSame(a: FleetRecord, b: FleetRecord, withTimers: boolean): boolean {
  const contentOf = ({ notifiers, timers = new Map() }: FleetRecord): unknown => [
    [...notifiers],
    withTimers && [...timers],
  ];
  return sameJson(contentOf(a), contentOf(b));
}
