import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { parseTrailers } from '../git/objects/trailers.js';
import { writeStateCommit } from './commits.js';
import { REPORT_TRAILER, SERIAL_TRAILER } from './serial.js';

/**
 * Writes a heartbeat: an empty commit whose trailers make it differ from the last one. It is normally parentless, so
 * that no history builds up. If `tip` has a parent, the host has refused a force-push before, and the commit continues
 * from `tip`.
 */
export function writeHeartbeat(
  store: ObjectStore,
  cluster: string,
  now: number,
  { tip, serial, report }: { tip?: Oid; serial?: number; report?: number } = {},
): Oid {
  const continues = tip !== undefined && store.hasWholeCommit(tip) && store.readCommit(tip).parents.length > 0;
  return writeStateCommit(store, {
    role: 'agent',
    subject: `Heartbeat of ${cluster}`,
    tree: store.writeTree([]),
    previous: continues ? tip : undefined,
    trailers: {
      'Gitmada-Cluster': cluster,
      'Gitmada-Time': new Date(now).toISOString(),
      ...(serial !== undefined && { [SERIAL_TRAILER]: String(serial) }),
      ...(report !== undefined && { [REPORT_TRAILER]: String(report) }),
    },
    now,
  });
}

export function readHeartbeat(store: ObjectStore, commit: Oid): { cluster: string | undefined; time: number } {
  const { message, time } = store.readCommit(commit);
  return { cluster: parseTrailers(message).get('Gitmada-Cluster'), time };
}
