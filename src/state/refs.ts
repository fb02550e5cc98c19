export const LEDGER_REF = 'refs/heads/gitmada/ledger';
/** The work and status commits of the clusters that use the gateway. */
export const STATE_REF = 'refs/heads/gitmada/state';
export const WORK_REFS = 'refs/heads/gitmada/work/';
export const STATUS_REFS = 'refs/heads/gitmada/status/';
/** Heartbeats are not under refs/heads/, so that they stay out of a forge's branch list and activity feed. */
export const HEARTBEAT_REFS = 'refs/gitmada/heartbeat/';
/**
 * While heartbeats are missing, the hub pushes this ref to test whether the repository accepts pushes. It shares the
 * heartbeats' prefix, so that the host applies the same rules. `_probe` is not a valid cluster name.
 */
export const PROBE_REF = `${HEARTBEAT_REFS}_probe`;
/** What the Notifiers have been told. Like a heartbeat, it is no branch, and so starts no CI job. */
export const NOTIFICATIONS_REF = 'refs/gitmada/notifications';

export const workRef = (cluster: string): string => WORK_REFS + cluster;
export const statusRef = (cluster: string): string => STATUS_REFS + cluster;
export const heartbeatRef = (cluster: string): string => HEARTBEAT_REFS + cluster;

/** The refs under one of the prefixes above, by cluster. */
export function refsByCluster<Tip>(refs: ReadonlyMap<string, Tip>, prefix: string): Map<string, Tip> {
  return new Map(
    [...refs]
      .filter(([ref]) => ref.startsWith(prefix) && ref !== PROBE_REF)
      .map(([ref, tip]) => [ref.slice(prefix.length), tip]),
  );
}

/**
 * The cluster that a work, status or heartbeat ref belongs to. Returns '' for a bare prefix, and undefined for any
 * other ref.
 */
export function clusterOfRef(ref: string): string | undefined {
  const prefix = [WORK_REFS, STATUS_REFS, HEARTBEAT_REFS].find((each) => ref.startsWith(each));
  return prefix === undefined ? undefined : ref.slice(prefix.length);
}
