import { messageOf } from '../api/diagnostics.js';
import type { Source } from '../api/source/source.js';
import { ObjectStore } from '../git/object-store.js';
import type { Remote } from '../git/remote.js';
import { NOTIFICATIONS_REF } from '../state/refs.js';
import { readRecord } from './record/format.js';

/** For `gitmada status`: a line for each Notifier that cannot deliver. The lines are not checked against the hub's key. */
export async function notifierFailures(remote: Remote, { notifiers }: Source, signal?: AbortSignal): Promise<string[]> {
  if (notifiers.length === 0) return [];
  try {
    const store = new ObjectStore();
    const tip = (await remote.listRefs([NOTIFICATIONS_REF], signal)).get(NOTIFICATIONS_REF);
    if (tip !== undefined) await remote.fetch(store, { wants: [tip], haves: [] }, signal);
    const records = tip === undefined ? undefined : readRecord(store, tip).notifiers;
    return notifiers.flatMap(({ name }) => {
      const record = records?.get(name);
      if (!record) return `Notifier ${name} has not started. If this lasts, see the hub's log.`;
      return record.failure ? `Notifier ${name} cannot deliver. ${record.failure.message}.` : [];
    });
  } catch (error) {
    return [`${NOTIFICATIONS_REF} cannot be read, so a Notifier may be failing: ${messageOf(error)}`];
  }
}
