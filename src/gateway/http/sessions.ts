import { randomBytes } from 'node:crypto';
import { ensure } from '../../base/collections.js';
import type { Endpoint } from '../protocol/endpoints.js';
import { ReplayWindow } from '../protocol/replay-window.js';
import { type RequestHeader, SESSION_ID_BYTES } from '../protocol/session.js';
import type { SignIn } from '../protocol/sign-in.js';
import { type HubSession, type Ongoing, SignedInCluster } from './cluster.js';
import type { ServerContext } from './context.js';

/** The clusters that have signed in, and their sessions. Nothing is kept here for a caller without a listed key. */
export class Sessions {
  readonly #byId = new Map<string, HubSession>();
  readonly #clusters = new Map<string, { readonly cluster: SignedInCluster; readonly unwatch: () => void }>();

  constructor(private readonly context: ServerContext) {}

  get size(): number {
    return this.#byId.size;
  }

  get ongoing(): Ongoing[] {
    return [...this.#clusters.values()].flatMap(({ cluster }) => cluster.ongoing);
  }

  cluster(name: string): SignedInCluster {
    return ensure(this.#clusters, name, () => {
      const cluster = new SignedInCluster(name, this.context);
      return { cluster, unwatch: this.context.service.watch(name, () => this.#onChange(cluster)) };
    }).cluster;
  }

  /** Returns the new session's id. */
  start(cluster: SignedInCluster, { publicKey, url }: SignIn, key: Buffer): Buffer {
    const { limits, clock } = this.context;
    if (cluster.sessions.size >= limits.sessions)
      this.#end([...cluster.sessions].reduce((a, b) => (lastUse(b) < lastUse(a) ? b : a)));
    let bytes = randomBytes(SESSION_ID_BYTES);
    while (this.#byId.has(bytes.toString('hex'))) bytes = randomBytes(SESSION_ID_BYTES);
    const id = bytes.toString('hex');
    const session = { id, cluster, publicKey, key, url, window: new ReplayWindow(), startedAt: clock.elapsed() };
    this.#byId.set(id, session);
    cluster.sessions.add(session);
    return bytes;
  }

  /** The session that made this header, if it is still good. The caller checks that the header is new. */
  find(header: RequestHeader, method: string, endpoint: Endpoint): HubSession | undefined {
    const session = this.#byId.get(header.sessionId);
    if (!session || !header.isAuthentic(session.key, method, endpoint)) return undefined;
    if (!this.#hasExpired(session) && this.isListed(session)) return session;
    this.#end(session);
    return undefined;
  }

  isListed({ cluster, publicKey }: HubSession): boolean {
    return this.context.service.keysOf(cluster.name)?.includes(publicKey) ?? false;
  }

  sweep(): void {
    for (const session of this.#byId.values()) if (this.#hasExpired(session)) this.#end(session);
    for (const [name, { cluster, unwatch }] of this.#clusters) {
      if (!cluster.isUnused) continue;
      unwatch();
      this.#clusters.delete(name);
    }
  }

  close(): void {
    for (const { unwatch } of this.#clusters.values()) unwatch();
    this.#clusters.clear();
    this.#byId.clear();
  }

  #onChange(cluster: SignedInCluster): void {
    if (!this.context.service.isReady) return;
    for (const session of cluster.sessions) if (!this.isListed(session)) this.#end(session);
    for (const ongoing of cluster.ongoing) {
      if (this.isListed(ongoing.session)) ongoing.onChange?.();
      else ongoing.exchange.refuse('KeyRefused');
    }
  }

  #hasExpired(session: HubSession): boolean {
    const { limits, clock } = this.context;
    const now = clock.elapsed();
    return now - session.startedAt > limits.sessionMs || now - lastUse(session) > limits.sessionIdleMs;
  }

  #end(session: HubSession): void {
    this.#byId.delete(session.id);
    session.cluster.sessions.delete(session);
  }
}

const lastUse = ({ usedAt, startedAt }: HubSession): number => usedAt ?? startedAt;
