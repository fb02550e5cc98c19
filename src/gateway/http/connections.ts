import type { Socket } from 'node:net';
import { ensure } from '../../base/collections.js';
import type { GatewayLimits } from './limits.js';

interface Request {
  readonly isAnswered: boolean;
  onEnd(listener: () => void): void;
}

export interface Connection {
  readonly socket: Socket;
  readonly address: string;
  /** The cluster that last sent a request on it. A proxy shares its connections between clusters. */
  cluster?: string;
  /** Set while it is anonymous. */
  expiry?: NodeJS.Timeout;
  /** Whether it has been anonymous for so long that it should carry no further request. */
  isExpiring: boolean;
  /** The request that is being answered, if any. */
  current?: Request;
  /** The same, once it is known to come from `cluster`. */
  signedIn?: Request;
  /** Whether a further request waits behind `current`. */
  hasNext: boolean;
}

export type CloseReason = 'Expired' | 'TooManyAnonymous' | 'TooManyOfCluster' | 'Pipelined';

/** A TLS socket is another object than the TCP socket under it, but has the same addresses. */
const keyOf = (socket: Socket): string => `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;

/**
 * Bounds the open connections. At a limit an old one is closed, and never the new one refused. Otherwise whoever filled
 * the places first would keep everyone else out.
 */
export class Connections {
  readonly #byKey = new Map<string, Connection>();
  readonly #bySocket = new WeakMap<Socket, Connection>();
  /** Each set is in the order of arrival. */
  readonly #anonymousByAddress = new Map<string, Set<Connection>>();
  readonly #byCluster = new Map<string, Set<Connection>>();
  #anonymous = 0;

  constructor(
    private readonly limits: GatewayLimits,
    private readonly onClosed: (reason: CloseReason) => void,
  ) {}

  get counts(): { readonly anonymous: number; readonly signedIn: number } {
    return { anonymous: this.#anonymous, signedIn: this.#byKey.size - this.#anonymous };
  }

  accept(socket: Socket): void {
    const { remoteAddress: address } = socket;
    if (address === undefined) return void socket.destroy();
    const key = keyOf(socket);
    const connection: Connection = { socket, address, isExpiring: false, hasNext: false };
    this.#byKey.set(key, connection);
    this.#makeAnonymous(connection);
    socket.once('close', () => {
      if (this.#byKey.get(key) === connection) this.#byKey.delete(key);
      this.#release(connection);
    });
  }

  /** Undefined if the connection has been closed. */
  of(socket: Socket): Connection | undefined {
    const connection = this.#bySocket.get(socket) ?? this.#byKey.get(keyOf(socket));
    if (connection) this.#bySocket.set(socket, connection);
    return connection?.socket.destroyed ? undefined : connection;
  }

  /** Counts a connection for the cluster whose request it carries. */
  assign(connection: Connection, cluster: string): void {
    connection.signedIn = connection.current;
    if (connection.cluster === cluster || connection.socket.destroyed) return;
    this.#release(connection);
    connection.cluster = cluster;
    const own = ensure(this.#byCluster, cluster, () => new Set()).add(connection);
    for (const other of own) {
      if (own.size <= this.limits.clusterConnections) break;
      if (!other.current || other.current.isAnswered) this.close(other, 'TooManyOfCluster');
      // Through a proxy, it may by now carry another cluster's sign-in. The cluster's own requests have their own limits.
      else if (other.current !== other.signedIn) this.#makeAnonymous(other);
    }
  }

  close(connection: Connection, reason: CloseReason): void {
    this.#release(connection);
    connection.socket.destroy();
    this.onClosed(reason);
  }

  closeAll(): void {
    for (const { socket } of this.#byKey.values()) socket.destroy();
  }

  #makeAnonymous(connection: Connection): void {
    this.#release(connection);
    if (this.#anonymous >= this.limits.anonymousConnections) this.#closeOneAnonymous();
    const half = this.limits.anonymousMs / 2;
    connection.expiry = setTimeout(() => {
      connection.isExpiring = true;
      connection.expiry = setTimeout(() => this.close(connection, 'Expired'), half);
    }, half);
    ensure(this.#anonymousByAddress, connection.address, () => new Set()).add(connection);
    this.#anonymous++;
  }

  /**
   * Takes from the address that has the most, so that a flood from a few addresses pushes out only its own. It takes the
   * middle one by age. The younger half gives a quick agent time to sign in during a flood, and the older half lets a
   * crowd of slow ones through, which would otherwise push each other out forever.
   */
  #closeOneAnonymous(): void {
    let most = new Set<Connection>();
    for (const each of this.#anonymousByAddress.values()) if (each.size > most.size) most = each;
    const middle = [...most][most.size >> 1];
    if (middle) this.close(middle, 'TooManyAnonymous');
  }

  #release(connection: Connection): void {
    clearTimeout(connection.expiry);
    if (remove(this.#anonymousByAddress, connection.address, connection)) this.#anonymous--;
    if (connection.cluster !== undefined) remove(this.#byCluster, connection.cluster, connection);
    connection.expiry = connection.cluster = undefined;
    connection.isExpiring = false;
  }
}

function remove(groups: Map<string, Set<Connection>>, key: string, connection: Connection): boolean {
  const group = groups.get(key);
  const wasThere = group?.delete(connection) ?? false;
  if (group?.size === 0) groups.delete(key);
  return wasThere;
}
