import type { Remote } from '../../../src/git/remote.js';
import { Notifications } from '../../../src/notify/notifications.js';
import type { Logger } from '../../../src/runtime/logger.js';
import type { CommitKeys } from '../../../src/state/trust.js';
import type { Process } from '../runtime/process.js';
import { SECOND } from '../runtime/scheduler.js';
import type { Host } from './host.js';

export const HOOK_MARK = 'the-secret-part-of-the-url';
const FILES = { 'ops.url': `https://receiver.invalid/${HOOK_MARK}`, 'ops.signing-key': btoa(HOOK_MARK) };

export const NOTIFIER_FILE = `apiVersion: gitmada.io/v1alpha1
kind: Notifier
metadata: { name: ops }
spec: { type: Webhook, hubFiles: ops }
`;

/** A hub's notifications, and their receiver. The world emits `notification` for each message that the receiver takes. */
export function notificationsOf(
  host: Host,
  process: Process,
  shared: { remote: Remote; keys: CommitKeys | undefined; logger: Logger },
): Notifications {
  const { world, random } = host;
  const later = (ms: number) => new Promise<void>((resolve) => process.after(ms, resolve));
  return new Notifications({
    ...shared,
    clock: process.clock,
    isOnce: false,
    files: async (name) => FILES[name],
    async post(_, { body }) {
      const isUnreliable = world.faulty && world.history.setup.notifier === 'unreliable';
      await later(isUnreliable ? random.between(1, 10 * SECOND) : 20);
      if (isUnreliable && random.chance(0.7)) return { message: 'The receiver answered HTTP 503' };
      // As a log line, the message is also searched for secret values.
      world.log('receiver', [body]);
      world.emit('notification', JSON.parse(body).data);
      await later(20);
      return undefined;
    },
  });
}
