import type { IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { type Json, type JsonObject, stringAt } from '../base/json.js';

export interface ApiResponse {
  readonly status: number;
  /** Parsed if it is JSON, else the text. */
  readonly body: Json;
}

const REQUEST_TIMEOUT_MS = 70_000;

/** Raw requests to a member. It shares no code with the agent's client, so that tests can check one by the other. */
export class ApiClient {
  readonly #server: string;
  readonly #token: string;
  readonly #agent: Agent;

  constructor(server: string, certificate: string, token: string) {
    this.#server = server;
    this.#token = token;
    this.#agent = new Agent({ ca: certificate, keepAlive: true, maxSockets: 16 });
  }

  /** A string body is sent as it is, any other as JSON. A PATCH is a merge patch unless `contentType` says otherwise. */
  async request(method: string, path: string, body?: unknown, contentType?: string): Promise<ApiResponse> {
    const type = contentType ?? (method === 'PATCH' ? 'application/merge-patch+json' : 'application/json');
    const content = typeof body === 'string' || body === undefined ? body : JSON.stringify(body);
    const response = await this.#send(method, path, content === undefined ? undefined : { type, content });
    const answer = await text(response);
    const isJson = answer !== '' && response.headers['content-type']?.includes('json');
    return { status: response.statusCode ?? 0, body: isJson ? (JSON.parse(answer) as Json) : answer };
  }

  /** Like `request`, but anything other than success is an error. */
  async expect(method: string, path: string, body?: unknown, contentType?: string): Promise<Json> {
    const response = await this.request(method, path, body, contentType);
    if (response.status < 300) return response.body;
    throw new Error(`${method} ${path} gave ${response.status}: ${stringAt(response.body, 'message') ?? 'no reason'}`);
  }

  /** Calls back for each event until the server or the signal ends the watch. */
  async watch(path: string, signal: AbortSignal, onEvent: (event: JsonObject) => void): Promise<void> {
    const response = await this.#send('GET', path, undefined, signal);
    try {
      if (response.statusCode !== 200) throw new Error(`Watching ${path} gave ${response.statusCode}.`);
      for await (const line of createInterface({ input: response })) onEvent(JSON.parse(line) as JsonObject);
    } finally {
      response.destroy();
    }
  }

  /** Cuts every connection, watches included. Later requests open new ones. */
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
      // Without a length, Node sends the body of a DELETE unframed.
      ...(body && { 'content-type': body.type, 'content-length': Buffer.byteLength(body.content) }),
    };
    return new Promise((resolve, reject) => {
      const options = { method, path, headers, signal, agent: this.#agent, timeout: REQUEST_TIMEOUT_MS };
      const outgoing = request(this.#server, options, resolve);
      outgoing.on('timeout', () => outgoing.destroy(new Error(`${method} ${path} got no answer.`)));
      outgoing.on('error', reject).end(body?.content);
    });
  }
}
