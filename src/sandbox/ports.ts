import { randomInt } from 'node:crypto';
import { type ListenOptions, type Server, createServer } from 'node:net';

export interface Ports {
  readonly etcdClient: number;
  readonly etcdPeer: number;
  readonly apiServer: number;
  release(): void;
}

/**
 * The sandbox's ports start here, below the kernel's ephemeral port range. Within that range, an outgoing connection
 * could take a server's port while the server restarts.
 */
const FIRST_PORT = 20_000;
const BLOCK_SIZE = 4;
const BLOCKS = 2_500;

/**
 * Listens on an address, as a lock, until the server is closed or this process ends. Returns undefined if the address
 * is in use.
 */
export function holdAddress(address: ListenOptions): Promise<Server | undefined> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy()).unref();
    server.on('error', (error: NodeJS.ErrnoException) =>
      error.code === 'EADDRINUSE' ? resolve(undefined) : reject(error),
    );
    server.listen({ ...address, exclusive: true }, () => resolve(server));
  });
}

async function isFree(port: number): Promise<boolean> {
  const server = await holdAddress({ host: '127.0.0.1', port });
  if (server) await new Promise((resolve) => server.close(resolve));
  return server !== undefined;
}

/**
 * Reserves a block of four ports. This process listens on the first port as a lock, which keeps every other sandbox, in
 * any process, from choosing the other three.
 */
export async function reservePorts(): Promise<Ports> {
  const start = randomInt(BLOCKS);
  for (let step = 0; step < BLOCKS; step++) {
    const first = FIRST_PORT + ((start + step) % BLOCKS) * BLOCK_SIZE;
    const claim = await holdAddress({ host: '127.0.0.1', port: first });
    if (!claim) continue;
    const ports = { etcdClient: first + 1, etcdPeer: first + 2, apiServer: first + 3 };
    if ((await Promise.all(Object.values(ports).map(isFree))).every(Boolean)) {
      return { ...ports, release: () => void claim.close() };
    }
    claim.close();
  }
  throw new Error(
    `No free loopback ports from ${FIRST_PORT} to ${FIRST_PORT + BLOCKS * BLOCK_SIZE - 1}. Stop another sandbox, and try again.`,
  );
}
