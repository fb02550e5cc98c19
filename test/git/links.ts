import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net, { type AddressInfo, type Socket } from 'node:net';
import { join } from 'node:path';
import tls from 'node:tls';
import { onTestFinished } from 'vitest';

/** Only the test proxy knows this name, and it takes it for loopback. */
export const FAR_HOST = 'git.invalid';

/** Listens on loopback for the length of one test. */
async function listen(server: net.Server) {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cut = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => void (server.close(), cut()));
  return { port: (server.address() as AddressInfo).port, sockets, cut };
}

function splice(socket: Socket, upstream: Socket) {
  upstream.on('error', () => socket.destroy());
  socket.on('error', () => undefined).on('close', () => upstream.destroy());
  socket.pipe(upstream).pipe(socket);
}

/** A private CA, and a certificate from it for loopback and FAR_HOST. Under a `root`, the CA is an intermediate one. */
export function issueCertificate(dir: string, name: string, root?: string) {
  const [caFile, caKey, cert, key] = ['ca.pem', 'ca.key', 'pem', 'key'].map((end) => join(dir, `${name}.${end}`));
  const request = 'req -x509 -config /dev/null -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(' ');
  const openssl = (...args: string[]) => execFileSync('openssl', [...request, ...args], { stdio: 'pipe' });
  const issuer = root ? ['-CA', join(dir, `${root}.ca.pem`), '-CAkey', join(dir, `${root}.ca.key`)] : [];
  openssl(
    ...issuer,
    '-subj',
    `/CN=${name} CA`,
    '-addext',
    'basicConstraints=critical,CA:true',
    '-out',
    caFile,
    '-keyout',
    caKey,
  );
  const names = `subjectAltName=IP:127.0.0.1,DNS:${FAR_HOST}`;
  openssl('-subj', `/CN=${name}`, '-addext', names, '-CA', caFile, '-CAkey', caKey, '-out', cert, '-keyout', key);
  return { caFile, ca: readFileSync(caFile, 'utf8'), cert: readFileSync(cert), key: readFileSync(key) };
}

type Certificate = ReturnType<typeof issueCertificate>;

export function tlsFront(port: number, { cert, key }: Certificate) {
  return listen(tls.createServer({ cert, key }, (socket) => splice(socket, net.connect(port, '127.0.0.1'))));
}

/** A forward proxy that leads to one loopback port, whatever is asked for. */
export async function forwardProxy(
  port: number,
  options: { login?: string; certificate?: Certificate; withGreeting?: boolean } = {},
) {
  const { login, certificate } = options;
  const asked: string[] = [];
  const admits = ({ method, url, headers }: http.IncomingMessage) => {
    asked.push(`${method} ${url}`);
    return !login || headers['proxy-authorization'] === `Basic ${Buffer.from(login).toString('base64')}`;
  };
  const server = certificate
    ? https.createServer({ cert: certificate.cert, key: certificate.key })
    : http.createServer();
  server.on('request', (request, response) => {
    if (!admits(request)) return void response.writeHead(407).end();
    const { pathname, search } = new URL(request.url!);
    const { method, headers } = request;
    const options = { host: '127.0.0.1', port, method, headers, path: pathname + search, agent: false };
    request.pipe(
      http.request(options, (answer) => answer.pipe(response.writeHead(answer.statusCode!, answer.headers))),
    );
  });
  server.on('connect', async (request, socket: Socket) => {
    if (!admits(request)) return void socket.end('HTTP/1.1 407 Who are you\r\n\r\n');
    const upstream = net.connect(port, '127.0.0.1');
    // On a slow link, the answer and the first words of an ssh server arrive as one.
    if (options.withGreeting) await once(upstream, 'readable');
    socket.write(Buffer.concat([Buffer.from('HTTP/1.1 200 OK\r\n\r\n'), upstream.read() ?? Buffer.alloc(0)]));
    splice(socket, upstream);
  });
  return { asked, host: `127.0.0.1:${(await listen(server)).port}` };
}

const TICK_MS = 50;

/** A TCP relay whose fields can be changed at any time. Each connection breaks after `bytesPerConnection` downstream. */
export async function badLink(port: number, settings = {}) {
  const link = {
    bitsPerSecond: Infinity,
    bytesPerConnection: Infinity,
    /** How each break in turn happens. */
    faults: ['cut'] as ('cut' | 'stall')[],
    isDown: false,
    breaks: 0,
    delivered: 0,
    ...settings,
  };
  const flows = new Set<{ isDownstream: boolean; send(bytes: number): number }>();
  const server = net.createServer((near) => {
    if (link.isDown) return void near.destroy();
    const far = net.connect(port, '127.0.0.1').on('error', () => near.destroy());
    let carried = 0;
    let isBroken = false;
    for (const isDownstream of [true, false]) {
      const [from, to] = isDownstream ? [far, near] : [near, far];
      let queue = Buffer.alloc(0);
      const send = (bytes: number) => {
        if (isBroken) return 0;
        const part = queue.subarray(
          0,
          Math.min(bytes, isDownstream ? Math.max(0, link.bytesPerConnection - carried) : bytes),
        );
        queue = queue.subarray(part.length);
        if (part.length > 0) to.write(part);
        if (isDownstream) [carried, link.delivered] = [carried + part.length, link.delivered + part.length];
        if (isDownstream && carried >= link.bytesPerConnection) {
          isBroken = true;
          if (link.faults[link.breaks++ % link.faults.length] === 'cut') near.end();
        } else if (queue.length === 0 && from.readableEnded) to.end();
        return part.length;
      };
      const flow = { isDownstream, send };
      flows.add(flow);
      from.on('data', (chunk) => {
        queue = Buffer.concat([queue, chunk]);
        if (link.bitsPerSecond === Infinity) send(Infinity);
      });
      near.on('close', () => (flows.delete(flow), far.destroy()));
    }
  });
  // All connections share the line.
  const ticker = setInterval(() => {
    for (const direction of [true, false]) {
      let budget = (link.bitsPerSecond / 8) * (TICK_MS / 1000);
      for (const flow of flows) if (flow.isDownstream === direction) budget -= flow.send(budget);
    }
  }, TICK_MS);
  onTestFinished(() => clearInterval(ticker));
  return Object.assign(link, await listen(server));
}
