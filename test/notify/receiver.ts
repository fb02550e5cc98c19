import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** A server on loopback that records requests. `answer` may write the response, which is otherwise an empty 200. */
export async function startReceiver(answer = (request, response) => response.end()) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const seen = { path: request.url, headers: request.headers, body: await text(request) };
    requests.push(seen);
    answer(seen, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => (server.closeAllConnections(), once(server.close(), 'close'));
  onTestFinished(() => (server.listening ? close() : undefined));
  return { url: `http://127.0.0.1:${server.address().port}`, requests, close };
}
