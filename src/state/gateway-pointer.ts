// The hub deletes the refs of a cluster that has moved to the gateway. One ref stays in their place, for an agent that has
// only the old address: it runs in a cluster that was rebuilt since.
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { parseTrailers } from '../git/objects/trailers.js';
import { writeStateCommit } from './commits.js';

export const GATEWAY_POINTER_REF = 'refs/gitmada/gateway';
const TRAILER = 'Gitmada-Gateway';

export function writeGatewayPointer(
  store: ObjectStore,
  { url, previous, now }: { url: string; previous: Oid | undefined; now: number },
): Oid {
  const [subject, tree] = ['Point agents to the gateway', store.writeTree([])];
  return writeStateCommit(store, { role: 'hub', subject, tree, previous, trailers: { [TRAILER]: url }, now });
}

export function readGatewayPointer(store: ObjectStore, commit: Oid): string | undefined {
  return parseTrailers(store.readCommit(commit).message).get(TRAILER);
}
