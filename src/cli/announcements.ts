import type { Diagnostic } from '../api/diagnostics.js';
import { networkFrom } from '../fleet/credentials/resolver.js';
import type { RepoFlags } from '../fleet/credentials/flags.js';
import { type CommitStatusOptions, CommitStatusPoster } from '../forge/commit-status.js';
import type { Remote } from '../git/remote.js';
import type { Hub } from '../hub/hub.js';
import { hubFilesIn } from '../notify/delivery/hub-files.js';
import { postThrough } from '../notify/delivery/post.js';
import { notificationMetrics } from '../notify/metrics.js';
import { Notifications, type NotificationsOptions } from '../notify/notifications.js';
import { systemClock as clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import type { Metrics } from '../runtime/metrics.js';
import type { CommitKeys } from '../state/trust.js';

export interface AnnouncementFlags extends RepoFlags {
  readonly branch: string;
  readonly path: string;
  readonly once?: boolean;
  readonly notifierDir?: string;
}

interface AnnouncementParts {
  readonly hub: Hub;
  /** For the record of notifications. */
  readonly remote: Remote;
  readonly forge: CommitStatusOptions['forge'] | undefined;
  readonly keys: CommitKeys;
  readonly metrics: Metrics | undefined;
  readonly logger: Logger;
}

interface Announcers {
  readonly notifications: Notifications;
  readonly statuses: CommitStatusPoster | undefined;
}

/**
 * The hub's notifications and commit statuses. They start afresh each time the hub becomes active, as after a restart,
 * since another hub has been sending them in between.
 */
export class Announcements {
  readonly #options: NotificationsOptions;
  #running?: Announcers & { readonly stop: () => Promise<unknown> };

  constructor(
    private readonly flags: AnnouncementFlags,
    private readonly parts: AnnouncementParts,
  ) {
    const state = (): Notifications['state'] =>
      this.#running?.notifications.state ?? { isUnrecorded: false, notifiers: [] };
    const { remote, keys, logger, metrics } = parts;
    this.#options = {
      remote,
      keys,
      logger,
      clock,
      post: postThrough(networkFrom(flags, process.env)),
      files: flags.notifierDir === undefined ? undefined : hubFilesIn(flags.notifierDir),
      isOnce: flags.once ?? false,
      onResult: metrics && notificationMetrics(metrics, state),
    };
  }

  /** Sends what the only step of `hub --once` calls for. */
  async flush(diagnostics: readonly Diagnostic[], signal: AbortSignal): Promise<void> {
    const announcers = this.#create(signal);
    this.#observe(announcers, diagnostics, clock.elapsed());
    await Promise.all([announcers.statuses?.flush(), announcers.notifications.flush(signal)]);
  }

  start(): void {
    const ended = new AbortController();
    const announcers = this.#create(ended.signal);
    void announcers.statuses?.run();
    const notifying = announcers.notifications.run(ended.signal);
    const stop = (): Promise<unknown> => {
      ended.abort();
      return notifying;
    };
    this.#running = { ...announcers, stop };
  }

  async stop(): Promise<void> {
    const running = this.#running;
    this.#running = undefined;
    await running?.stop();
  }

  /** Call before a step, and the result after it. A step that began on a standby found no problems, and is left out. */
  beforeStep(): (diagnostics: readonly Diagnostic[]) => void {
    const [running, startedAt] = [this.#running, clock.elapsed()];
    return (diagnostics) => running && running === this.#running && this.#observe(running, diagnostics, startedAt);
  }

  #create(signal: AbortSignal): Announcers {
    const { forge, logger } = this.parts;
    const { branch, path } = this.flags;
    return {
      notifications: new Notifications(this.#options),
      statuses: forge && new CommitStatusPoster({ forge, branch, path, clock, logger, signal }),
    };
  }

  #observe({ notifications, statuses }: Announcers, diagnostics: readonly Diagnostic[], at: number): void {
    const { hub } = this.parts;
    statuses?.observe(hub.view, diagnostics);
    notifications.observe(hub, diagnostics, at);
  }
}
