import { once } from 'node:events';
import { readFile, readdir } from 'node:fs/promises';
import { type IncomingMessage, createServer } from 'node:http';
import { type AddressInfo, isIP } from 'node:net';
import { extname } from 'node:path';
import { messageOf } from '../api/diagnostics.js';
import type { FleetFeed } from './feed.js';

export interface ListenOptions {
  readonly address: string;
  readonly port: number;
  readonly allowHost?: readonly string[];
}

export interface Dashboard {
  readonly url: string;
  readonly loopback: boolean;
  readonly close: () => Promise<void>;
}

type Answer = readonly [status: number, type: string, body: string | Buffer];

const TYPES: Partial<Record<string, string>> = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.svg': 'image/svg+xml',
};

const HEADERS = {
  allow: 'GET',
  'cache-control': 'no-store',
  // `require-trusted-types-for` makes the browser refuse to parse any string as HTML, so text from a manifest cannot
  // become markup.
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

/** The most rows, columns or open lists that one request can name. No screen has room for more. */
const LIST_LIMIT = 400;

const refusal = (status: number, message: string): Answer => [status, 'text/plain', `${message}\n`];
const json = (value: object): Answer => [200, 'application/json', JSON.stringify(value)];

/**
 * Loads the page's files at start-up. Requests are answered from this map, so no request path ever reaches the file
 * system.
 */
async function readAssets(): Promise<Map<string, Answer>> {
  const assets = new Map<string, Answer>();
  for (const folder of ['static', 'page']) {
    const base = new URL(`../../dist/ui/${folder}/`, import.meta.url);
    for (const name of await readdir(base)) {
      const type = TYPES[extname(name)];
      if (type) assets.set(name === 'index.html' ? '/' : `/${name}`, [200, type, await readFile(new URL(name, base))]);
    }
  }
  return assets;
}

/**
 * Guards against DNS rebinding: another site could point its own host name at this address, and then read the dashboard
 * as same-origin. So only known names are allowed. A plain IP address is safe, since it cannot be rebound.
 */
function isOurHost(header: string | undefined, { address, allowHost = [] }: ListenOptions): boolean {
  const [, bracketed, plain] = /^(?:\[([\da-f:.]+)\]|([^:]+))(?::\d+)?$/.exec(header?.toLowerCase() ?? '') ?? [];
  const host = bracketed ?? plain ?? '';
  return (
    isIP(host) !== 0 || ['localhost', address, ...allowHost].some((name) => name !== '' && name.toLowerCase() === host)
  );
}

export async function serveDashboard(feed: FleetFeed, options: ListenOptions): Promise<Dashboard> {
  const assets = await readAssets();
  const answer = async ({ method, headers, url = '/' }: IncomingMessage): Promise<Answer> => {
    if (!isOurHost(headers.host, options))
      return refusal(403, 'This host name is not allowed. Add it with --allow-host.');
    if (method !== 'GET') return refusal(405, 'The dashboard is read-only.');
    const [path = ''] = url.split('?', 1);
    const query = new URLSearchParams(url.slice(path.length));
    const [resource, cluster, rollout] = ['resource', 'cluster', 'rollout'].map((name) => query.get(name) || undefined);
    const list = (name: string): string[] => query.get(name)?.split(',', LIST_LIMIT) ?? [];
    switch (path) {
      case '/api/feed':
        return json(feed.status);
      case '/api/fleet':
        return feed.snapshot
          ? [200, 'application/json', feed.snapshot]
          : refusal(503, 'The fleet has not been read yet.');
      case '/api/counts':
        return json(feed.counts(list('rows').map(Number), list('columns').map(Number)));
      case '/api/detail':
        return json(feed.detail({ resource, cluster, rollout }, new Set(list('open'))));
      case '/api/decisions':
        return json(await feed.decisions(resource, new Set(list('open'))));
      default:
        return assets.get(path) ?? refusal(404, 'There is no such page.');
    }
  };
  const server = createServer((request, response) => {
    void answer(request)
      .catch((error: unknown) => refusal(500, messageOf(error)))
      .then(([status, type, body]) =>
        response.writeHead(status, { ...HEADERS, 'content-type': `${type}; charset=utf-8` }).end(body),
      );
  });
  try {
    await once(server.listen(options.port, options.address), 'listening');
  } catch (cause) {
    throw new Error(`The dashboard cannot listen: ${messageOf(cause)}. Choose another --port or --address.`, { cause });
  }
  const { address, port } = server.address() as AddressInfo;
  return {
    url: `http://${isIP(address) === 6 ? `[${address}]` : address}:${port}/`,
    loopback: address === '::1' || address.startsWith('127.'),
    close: async () => {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
