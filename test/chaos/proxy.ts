import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { buffer } from 'node:stream/consumers';

/**
 * Starts an HTTP proxy on loopback. `route(incoming)` gives the `{host, port}` to forward to, or the `{status, headers}` to
 * answer with. `onAnswer` sees each forwarded request just after the client has been sent its answer. If the server
 * fails, the client's connection is cut, as it would be without a proxy.
 */
export async function startProxy({ port = 0, route, onAnswer = undefined }) {
  const forward = async (incoming, response) => {
    const { method, url, headers } = incoming;
    const body = await buffer(incoming);
    const target = route(incoming);
    if (target.status) return void response.writeHead(target.status, target.headers).end();
    const outgoing = request({ ...target, method, path: url, headers, agent: false }).end(body);
    outgoing.on('error', () => response.destroy());
    response.on('close', () => outgoing.destroy());
    const [answer] = await once(outgoing, 'response');
    const text = await buffer(answer);
    const { connection: _, ...passed } = answer.headers;
    response.writeHead(answer.statusCode, passed).end(text);
    onAnswer?.({ target, url, body, status: answer.statusCode, answer: text });
  };
  const server = createServer({ keepAliveTimeout: 120_000 }, (incoming, response) => {
    forward(incoming, response).catch(() => response.destroy());
  });
  await once(server.listen(port, '127.0.0.1').unref(), 'listening');
  return { port: server.address().port, cut: () => server.closeAllConnections() };
}
