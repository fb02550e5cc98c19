import { once } from 'node:events';
import { type AddressInfo, type Socket, connect, createServer } from 'node:net';

/** Starts a TCP relay to a loopback port. Calls `observe` with both sockets of each new connection. */
export async function startRelay(port: number, observe?: (client: Socket, upstream: Socket) => void) {
  const sockets = new Set<Socket>();
  const server = createServer((client) => {
    const upstream = connect(port, '127.0.0.1');
    observe?.(client, upstream);
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from);
      from.setNoDelay().pipe(to);
      from.on('error', () => to.destroy()).on('close', () => (sockets.delete(from), to.destroySoon()));
    }
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  /** Closes every connection, and returns how many there were. */
  const cut = () => {
    const connections = sockets.size >> 1;
    for (const socket of sockets) socket.destroy();
    return connections;
  };
  return { port: (server.address() as AddressInfo).port, cut, stop: () => void (server.close(), cut()) };
}
