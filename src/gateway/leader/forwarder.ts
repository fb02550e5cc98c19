// A standby passes connections to the active hub byte for byte. So the agent's TLS ends at the active hub, whose sign-in
// and limits apply just as to a direct connection, and the standby parses nothing that a stranger sends.
import { once } from 'node:events';
import { type Socket, connect, createServer } from 'node:net';
import type { Closable, ListenAddress } from '../../runtime/http-server.js';
import type { Logger } from '../../runtime/logger.js';
import { GATEWAY_LIMITS } from '../http/limits.js';
import type { HubAddress } from './holder.js';

const CONNECT_TIMEOUT_MS = 3000;

export interface ForwarderOptions extends ListenAddress {
  readonly active: HubAddress;
  /** Called when the active hub does not accept a connection. */
  readonly onUnreachable: () => void;
  readonly logger: Logger;
}

export async function startForwarder(options: ForwarderOptions): Promise<Closable> {
  const { host, port, logger } = options;
  const { connections } = GATEWAY_LIMITS;
  const clients = new Set<Socket>();
  const server = createServer({ noDelay: true }, (client) => {
    clients.add(client.on('close', () => clients.delete(client)));
    forward(client, options);
  });
  server.maxConnections = connections;
  await once(server.listen({ host, port, backlog: connections }), 'listening').catch((cause: Error) => {
    throw new Error(`Cannot listen on ${host}:${port}: ${cause.message}`, { cause });
  });
  server.on('error', (err) => logger.error({ err }, 'The standby could not accept a connection'));
  return {
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        for (const client of clients) client.destroy();
      }),
  };
}

function forward(client: Socket, { active, onUnreachable }: ForwarderOptions): void {
  const upstream = dial(active);
  let isConnected = false;
  upstream.on('connect', () => (isConnected = true));
  upstream.on('error', () => isConnected || onUnreachable());
  upstream.on('close', () => client.destroySoon());
  client.on('error', () => undefined);
  client.on('close', () => upstream.destroy());
  // A client that takes none of what waits for it is cut off, because the active hub's close is queued behind that.
  client.setTimeout(GATEWAY_LIMITS.downloadStallMs).on('timeout', () => client.writableLength > 0 && client.destroy());
  client.pipe(upstream).pipe(client);
}

function dial({ host, gatewayPort: port }: HubAddress): Socket {
  const socket = connect({ host, port, noDelay: true, timeout: CONNECT_TIMEOUT_MS });
  socket.once('timeout', () => socket.destroy(new Error('The connection timed out')));
  return socket.once('connect', () => socket.setTimeout(0));
}

/** Whether a process accepts connections on that hub's gateway port. */
export async function isListening(hub: HubAddress): Promise<boolean> {
  const socket = dial(hub);
  const isAccepted = await once(socket, 'connect').then(
    () => true,
    () => false,
  );
  socket.destroy();
  return isAccepted;
}
