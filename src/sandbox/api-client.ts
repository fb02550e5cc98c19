import type { IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { type Json, type JsonObject, stringAt } from '../base/json.js';

export interface ApiResponse {
  readonly status: number;
  /** The parsed body if the response is JSON, and otherwise its text. */
  readonly body: Json;
}

const REQUEST_TIMEOUT_MS = 70_000;

/**
 * Sends raw requests to a member's API server. This class shares no code with the agent's Kubernetes client, so tests
 * can use it to check that client.
 */
export class ApiClient {
  readonly #server: string;
  readonly #token: string;
  readonly #agent: Agent;

  constructor(server: string, certificate: string, token: string) {
    this.#server = server;
    this.#token = token;
    this.#agent = new Agent({ ca: certificate, keepAlive: true, maxSockets: 16 });
  }

  /**
   * Sends a string body unchanged, and any other body as JSON. A PATCH is a merge patch unless `contentType` is given.
   */
  async request(method: string, path: string, body?: unknown, contentType?: string): Promise<ApiResponse> {
    const type = contentType ?? (method === 'PATCH' ? 'application/merge-patch+json' : 'application/json');
    const content = typeof body === 'string' || body === undefined ? body : JSON.stringify(body);
    const response = await this.#send(method, path, content === undefined ? undefined : { type, content });
    const answer = await text(response);
    const isJson = answer !== '' && response.headers['content-type']?.includes('json');
    return { status: response.statusCode ?? 0, body: isJson ? (JSON.parse(answer) as Json) : answer };
  }

  /** Like `request`, but returns only the body, and throws on a status of 300 or more. */
  async expect(method: string, path: string, body?: unknown, contentType?: string): Promise<Json> {
    const response = await this.request(method, path, body, contentType);
    if (response.status < 300) return response.body;
    throw new Error(
      `${method} ${path} failed with HTTP ${response.status}: ${stringAt(response.body, 'message') ?? 'no reason'}`,
    );
  }

  /** Calls `onEvent` for each watch event, until the server ends the watch or `signal` aborts it. */
  async watch(path: string, signal: AbortSignal, onEvent: (event: JsonObject) => void): Promise<void> {
    const response = await this.#send('GET', path, undefined, signal);
    try {
      if (response.statusCode !== 200) throw new Error(`Watching ${path} failed with HTTP ${response.statusCode}.`);
      for await (const line of createInterface({ input: response })) onEvent(JSON.parse(line) as JsonObject);
    } finally {
      response.destroy();
    }
  }

  /** Closes every connection, including watches. Later requests open new connections. */
  disconnect(): void {
    this.#agent.destroy();
  }

  #send(
    method: string,
    path: string,
    body?: { type: string; content: string },
    signal?: AbortSignal,
  ): Promise<IncomingMessage> {
    const headers = {
      authorization: `Bearer ${this.#token}`,
      // Without Content-Length, Node does not frame the body of a DELETE, and the server misses the options.
      ...(body && { 'content-type': body.type, 'content-length': Buffer.byteLength(body.content) }),
    };
    return new Promise((resolve, reject) => {
      const options = { method, path, headers, signal, agent: this.#agent, timeout: REQUEST_TIMEOUT_MS };
      const outgoing = request(this.#server, options, resolve);
      outgoing.on('timeout', () =>
        outgoing.destroy(new Error(`${method} ${path} got no response from the API server in time.`)),
      );
      outgoing.on('error', reject).end(body?.content);
    });
  }
}
