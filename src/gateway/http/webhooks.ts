import type { Route } from '../../runtime/http-server.js';
import { readBody } from './bodies.js';
import type { Exchange } from './exchange.js';
import type { GatewayLimits } from './limits.js';

/**
 * Serves the forge's webhook on the public port. Its signature covers the body, so this is the only body that is read
 * before the caller is known. Past a total of bytes that have arrived, the oldest is ended. A limit on their number would
 * let a stranger end the forge's webhook with a few empty requests.
 */
export class Webhooks {
  /** The bytes that each has sent, oldest first. */
  readonly #reading = new Map<Exchange, number>();
  #total = 0;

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
    const body = await readBody(exchange, maxBytes, this.limits, (bytes) => this.#count(exchange, bytes));
    this.#release(exchange);
    if (!body) return;
    const reply = await this.route.handle({ headers, body });
    exchange.answer(reply.status, reply.body);
  }

  #count(exchange: Exchange, bytes: number): void {
    this.#reading.set(exchange, (this.#reading.get(exchange) ?? 0) + bytes);
    this.#total += bytes;
    for (const oldest of this.#reading.keys()) {
      if (this.#total <= this.limits.webhookBufferBytes) return;
      this.#release(oldest);
      oldest.refuse('Busy');
    }
  }

  #release(exchange: Exchange): void {
    this.#total -= this.#reading.get(exchange) ?? 0;
    this.#reading.delete(exchange);
  }
}
