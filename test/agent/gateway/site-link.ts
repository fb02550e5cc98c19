import { once } from 'node:events';
import { type AddressInfo, type Socket, connect, createServer } from 'node:net';

const TICK_MS = 50;
const SEGMENT_BYTES = 1448;

export interface SiteLinkSettings {
  readonly bitsPerSecond?: number;
  /** How much one connection keeps in the queue of a slow link. What the others send waits behind it. */
  readonly windowBytes?: number;
  readonly idleCut?: { readonly afterMs: number; readonly how: 'silently' | 'with a reset' };
}

/** One direction of a link. As in a modem, all connections share one queue. */
function lineOf({ bitsPerSecond = Infinity, windowBytes = 16_384 }: SiteLinkSettings) {
  const queue: { data: Buffer; deliver(data: Buffer): void }[] = [];
  let credit = 0;
  const ticker = setInterval(() => {
    credit += (bitsPerSecond / 8) * (TICK_MS / 1000);
    while (queue.length > 0 && queue[0].data.length <= credit) {
      const { data, deliver } = queue.shift();
      credit -= data.length;
      deliver(data);
    }
    if (queue.length === 0) credit = 0;
  }, TICK_MS);

  function carry(from: Socket, to: Socket, mayPass: (bytes: number) => boolean) {
    let [unsent, queued] = [Buffer.alloc(0), 0];
    const deliver = (data: Buffer) => {
      queued -= data.length;
      if (mayPass(data.length)) to.write(data);
      fill();
    };
    const fill = () => {
      for (; unsent.length > 0 && queued < windowBytes; unsent = unsent.subarray(SEGMENT_BYTES)) {
        queue.push({ data: unsent.subarray(0, SEGMENT_BYTES), deliver });
        queued += queue.at(-1).data.length;
      }
      if (queued === 0 && from.readableEnded && mayPass(0)) to.end();
    };
    from.on('end', fill).on('data', (data: Buffer) => {
      if (bitsPerSecond === Infinity) return void (mayPass(data.length) && to.write(data));
      unsent = Buffer.concat([unsent, data]);
      fill();
    });
  }
  return { carry, stop: () => clearInterval(ticker) };
}

/** A site's link to a loopback port: a TCP relay that counts bytes, and that can be slow or cut idle connections. */
export async function siteLink(port: number, settings: SiteLinkSettings = {}) {
  const [up, down] = [lineOf(settings), lineOf(settings)];
  const counts = { bytes: 0, connections: 0, cuts: 0 };
  const sockets = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    const far = connect({ port, host: '127.0.0.1', allowHalfOpen: true, noDelay: true });
    const { idleCut } = settings;
    let isCut = false;
    const cut = () => {
      isCut = true;
      counts.cuts++;
      if (idleCut.how === 'with a reset') for (const socket of [near, far]) socket.resetAndDestroy();
    };
    const idle = idleCut && setTimeout(cut, idleCut.afterMs);
    const mayPass = (bytes: number) => {
      if (isCut) return false;
      idle?.refresh();
      counts.bytes += bytes;
      return true;
    };
    counts.connections++;
    up.carry(near, far, mayPass);
    down.carry(far, near, mayPass);
    for (const socket of [near, far]) {
      sockets.add(socket);
      socket.on('error', () => isCut || (near.destroy(), far.destroy()));
      socket.on('close', () => (clearTimeout(idle), sockets.delete(socket)));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => {
    server.close();
    for (const each of [up, down]) each.stop();
    for (const socket of sockets) socket.destroy();
  };
  return Object.assign(counts, { port: (server.address() as AddressInfo).port, stop });
}
