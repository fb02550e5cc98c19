import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';

export type Verb = 'push' | 'read' | 'refused';
/** Two readings of `performance.now()`. */
export type Span = readonly [from: number, to: number];

const MINUTE_MS = 60_000;

/**
 * A proxy in front of a git server on loopback, which notes when each request arrives. It answers 429 to a push that
 * would be one too many in any 60 seconds.
 */
export async function countTraffic(repositoryUrl: string, pushesPerMinute = Infinity) {
  const target = new URL(repositoryUrl);
  const times: Record<Verb, number[]> = { push: [], read: [], refused: [] };
  let pushedBytes = 0;
  // No keep-alive, so that no request reuses a connection that the server is about to close.
  const agent = new Agent({ keepAlive: false });
  const server = createServer((incoming, outgoing) => {
    const { method, url: path, headers } = incoming;
    const isPush = method === 'POST' && path.endsWith('/git-receive-pack');
    const waitMs = isPush ? (times.push.at(-pushesPerMinute) ?? -Infinity) + MINUTE_MS - performance.now() : 0;
    times[waitMs > 0 ? 'refused' : isPush ? 'push' : 'read'].push(performance.now());
    if (waitMs > 0) return void outgoing.writeHead(429, { 'retry-after': Math.ceil(waitMs / 1000) }).end();
    if (isPush) incoming.on('data', (chunk) => (pushedBytes += chunk.length));
    const { connection, ...passed } = headers;
    const upstream = request(
      { host: target.hostname, port: target.port, method, path, headers: passed, agent },
      (answer) => {
        const { connection, ...returned } = answer.headers;
        answer.on('error', () => outgoing.destroy()).pipe(outgoing.writeHead(answer.statusCode, returned));
      },
    );
    incoming.pipe(upstream).on('error', () => outgoing.destroy());
  });
  server.keepAliveTimeout = 120_000;
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const within = (verb: Verb, [from, to]: Span) => times[verb].filter((time) => time >= from && time < to);
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}${target.pathname}`,
    pushedBytes: () => pushedBytes,
    count: (verb: Verb, span: Span) => within(verb, span).length,
    perMinute: (verb: Verb, span: Span) => (within(verb, span).length * MINUTE_MS) / (span[1] - span[0]),
    /** The highest number of requests in any 60 seconds that begin within the span. */
    busiestMinute: (verb: Verb, span: Span) =>
      Math.max(0, ...within(verb, span).map((from) => within(verb, [from, from + MINUTE_MS]).length)),
    stop() {
      server.close();
      server.closeAllConnections();
      agent.destroy();
    },
  };
}
