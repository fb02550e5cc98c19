import { TokenBucket } from '../../base/token-bucket.js';
import { REPORT_LIMITS } from '../git/report-pack.js';
import { SLOWEST_BYTES_PER_SECOND } from '../protocol/endpoints.js';

const KIB = 2 ** 10;
const MIB = 2 ** 20;
const MINUTE = 60_000;

export interface Rate {
  readonly perSecond: number;
  readonly burst: number;
}

export const bucketFor = ({ perSecond, burst }: Rate): TokenBucket =>
  new TokenBucket(1000 / perSecond, (1000 * burst) / perSecond);

/** docs/reference/limits.md lists these. A connection is anonymous until it has carried a request from an agent. */
export const GATEWAY_LIMITS = {
  headerBytes: 16 * KIB,
  connections: 32_768,
  anonymousConnections: 4096,
  /** From the accept, so it covers the TLS handshake, the headers and any idle time. */
  anonymousMs: 30_000,
  /** A proxy must be the one that closes an idle connection. Google's load balancer keeps one for 10 minutes. */
  idleMs: 11 * MINUTE,
  signaturesPerSecond: 2000,

  // For each cluster
  signIns: { perSecond: 1, burst: 30 },
  sessions: 8,
  sessionIdleMs: 15 * MINUTE,
  sessionMs: 24 * 60 * MINUTE,
  clusterConnections: 24,
  polls: 8,
  transfers: 8,
  requests: { perSecond: 20, burst: 200 },
  bytesIn: { perSecond: 128 * KIB, burst: 32 * MIB },
  /** What reports add to the git host, where it fills the repository and delays every other cluster's push. */
  bytesStored: { perSecond: 4 * KIB, burst: 32 * MIB },
  bytesOut: { perSecond: MIB, burst: 256 * MIB },
  /** Time in which the hub reads or writes the cluster's packs, and so does nothing else. */
  packMs: { perSecond: 50, burst: 5000 },
  clusterBufferBytes: 20 * MIB,

  bufferBytes: 256 * MIB,
  fetchBytes: 128 * KIB,
  /** A pack of files that do not compress is a little larger than they are. */
  pushBytes: REPORT_LIMITS.bytes + 64 * KIB,
  /** Below the 30 s after which the quickest common proxies give up on an answer. */
  pushWaitMs: 20_000,

  slowestBytesPerSecond: SLOWEST_BYTES_PER_SECOND,
  uploadStallMs: MINUTE,
  /** The kernel takes megabytes at once, and asks for more only when a slow link has carried a third of them. */
  downloadStallMs: 5 * MINUTE,

  webhookBytes: MIB,
  webhookBufferBytes: 16 * MIB,
};

export type GatewayLimits = Readonly<typeof GATEWAY_LIMITS>;
