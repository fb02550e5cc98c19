import type { Route } from '../../runtime/http-server.js';
import { readBody } from './bodies.js';
import type { Exchange } from './exchange.js';
import type { GatewayLimits } from './limits.js';

/**
 * Serves the forge's webhook on the public port. Its signature covers the body, so this is the only body that is read
 * before the caller is known. Only a few are read at once, and a new one ends the oldest.
 */
export class Webhooks {
  readonly #reading = new Set<Exchange>();

  constructor(
    private readonly route: Route,
    private readonly limits: GatewayLimits,
  ) {}

  matches({ request }: Exchange): boolean {
    return request.method === this.route.method && (request.url?.split('?')[0]?.endsWith(this.route.path) ?? false);
  }

  async serve(exchange: Exchange): Promise<void> {
    const { headers } = exchange.request;
    const maxBytes = Number(headers['content-length'] ?? this.limits.webhookBytes);
    if (maxBytes > this.limits.webhookBytes) return exchange.refuse('TooLarge');
    const [oldest] = this.#reading.add(exchange);
    if (oldest && this.#reading.size > this.limits.webhooks) {
      this.#reading.delete(oldest);
      oldest.refuse('Busy');
    }
    const body = await readBody(exchange, maxBytes, this.limits).finally(() => this.#reading.delete(exchange));
    if (!body) return;
    const reply = await this.route.handle({ headers, body });
    exchange.answer(reply.status, reply.body);
  }
}
