// Saves and restores the objects of a running cluster, through etcd's JSON gateway. Writing to etcd, and not to the API
// server, gets past finalizers and webhooks and covers every kind. The API server sees the changes through its watches.

const base64 = (text) => Buffer.from(text).toString('base64');
/** All keys that start with `/registry/`. */
const OBJECTS = { key: base64('/registry/'), range_end: base64('/registry0') };
/** The API server keeps renewing a Lease of its own. */
const OWN_LEASE = '/registry/leases/kube-system/apiserver-';
/** etcd's default for `--max-txn-ops`. */
const MAX_OPERATIONS = 128;

async function call(etcdUrl, method, request) {
  const response = await fetch(`${etcdUrl}/v3/kv/${method}`, { method: 'POST', body: JSON.stringify(request) });
  if (!response.ok) throw new Error(`etcd's ${method} returned ${response.status}: ${await response.text()}`);
  return response.json();
}

/** Returns a Map of every stored object by its key, both in base64. */
export async function takeSnapshot(etcdUrl) {
  const { kvs } = await call(etcdUrl, 'range', OBJECTS);
  return new Map(kvs.filter(({ key }) => !atob(key).startsWith(OWN_LEASE)).map(({ key, value }) => [key, value]));
}

/** Undoes every difference from the snapshot. Returns true if there was none. */
export async function restoreSnapshot(etcdUrl, snapshot) {
  const current = await takeSnapshot(etcdUrl);
  const operations = [
    ...[...current.keys()].filter((key) => !snapshot.has(key)).map((key) => ({ request_delete_range: { key } })),
    ...[...snapshot]
      .filter(([key, value]) => current.get(key) !== value)
      .map(([key, value]) => ({ request_put: { key, value } })),
  ];
  for (let at = 0; at < operations.length; at += MAX_OPERATIONS)
    await call(etcdUrl, 'txn', { success: operations.slice(at, at + MAX_OPERATIONS) });
  return operations.length === 0;
}
