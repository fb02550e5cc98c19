export const LEDGER_REF = 'refs/heads/gitmada/ledger';
export const WORK_REFS = 'refs/heads/gitmada/work/';
export const STATUS_REFS = 'refs/heads/gitmada/status/';
/** Not branches, so that they stay out of a forge's branch list and activity feed. */
export const HEARTBEAT_REFS = 'refs/gitmada/heartbeat/';
/**
 * The hub replaces it to see whether a repository takes heartbeats, while those are missing. It lies among them so that
 * the host's rules treat both alike. No cluster can have this name.
 */
export const PROBE_REF = `${HEARTBEAT_REFS}_probe`;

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

/** The cluster that a ref is of; '' for one of the prefixes itself; undefined for any other ref. */
export function clusterOfRef(ref: string): string | undefined {
  const prefix = [WORK_REFS, STATUS_REFS, HEARTBEAT_REFS].find((each) => ref.startsWith(each));
  return prefix === undefined ? undefined : ref.slice(prefix.length);
}
