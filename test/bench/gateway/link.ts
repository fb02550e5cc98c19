import { setTimeout as delay } from 'node:timers/promises';
import type { Socket } from 'node:net';
import { run } from '../../../src/sandbox/process.js';
import { startRelay } from '../../support/tcp-relay.js';

/** IPv4, TCP and its timestamp option. */
const PACKET_HEADER_BYTES = 52;

/** One site's link to the gateway: a TCP relay that counts its bytes, and that can go dead. */
export async function startLink(gatewayPort: number) {
  const pairs: [Socket, Socket][] = [];
  let onSent = () => undefined;
  let isDead = false;
  const silence = ([client, upstream]: [Socket, Socket]) => {
    client
      .unpipe()
      .removeAllListeners('close')
      .removeAllListeners('error')
      .on('error', () => undefined);
    upstream.unpipe();
  };
  const relay = await startRelay(gatewayPort, (client, upstream) => {
    pairs.push([client, upstream]);
    client.on('data', () => onSent());
    if (isDead) client.destroy();
  });
  const packets = new Map<string, number>();

  return {
    url: `https://127.0.0.1:${relay.port}`,
    /** All bytes so far, in both directions: what TCP carried, TLS included, and the same with each packet's headers. */
    async bytes() {
      const payload = pairs.reduce((sum, [client]) => sum + client.bytesRead + client.bytesWritten, 0);
      const sockets = await run('ss', ['-tinOH', `sport = :${relay.port}`]);
      for (const [, peer, out, into] of sockets.matchAll(/:\d+\s+\S+:(\d+)\s.*?\bsegs_out:(\d+) segs_in:(\d+)/g))
        packets.set(peer, Number(out) + Number(into));
      const headers = [...packets.values()].reduce((sum, count) => sum + count * PACKET_HEADER_BYTES, 0);
      return { payload, withHeaders: payload + headers };
    },
    /** Resolves to the time at which an idle agent next sends something, which is its heartbeat. */
    nextHeartbeat: () => new Promise<number>((resolve) => (onSent = () => resolve(Date.now()))),
    /** Loses power: nothing more passes, and the gateway's connections stay open. */
    async die() {
      // Lets the heartbeat through first.
      await delay(5);
      isDead = true;
      pairs.forEach(silence);
    },
    stop: relay.stop,
  };
}
