import type { Metrics } from '../runtime/metrics.js';
import type { Notifications, NotificationsOptions } from './notifications.js';

/** Returns the function that counts deliveries. `state` is read at each scrape. */
export function notificationMetrics(
  metrics: Metrics,
  state: () => Notifications['state'],
): NotificationsOptions['onResult'] {
  const results = metrics.counter(
    'hub_notifications_total',
    'Deliveries by this hub, by Notifier and result: Sent, Failed (one request), or Dropped (the receiver rejects the message).',
    ['notifier', 'result'],
  );
  metrics.gauges(
    'hub_notifier_failing',
    "1 while the Notifier's last delivery has failed or its credentials cannot be read, otherwise 0.",
    ['notifier'],
    () => state().notifiers.map(({ name, isFailing }) => [{ notifier: name }, Number(isFailing)]),
  );
  metrics.gauges('hub_notifications_queued', "Messages in the Notifier's outbox.", ['notifier'], () =>
    state().notifiers.map(({ name, queued }) => [{ notifier: name }, queued]),
  );
  metrics.gauge(
    'hub_notifications_unrecorded',
    '1 while this hub cannot push the record of notifications, and so may repeat some, otherwise 0.',
    () => Number(state().isUnrecorded),
  );
  return (notifier, result) => results.inc({ notifier, result });
}
