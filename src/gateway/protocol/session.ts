import { createHash } from 'node:crypto';
import { strings, uint32 } from '../../crypto/ssh-wire.js';
import { MAC_BYTES, credentialsOf, isMacOf, macOf } from './encoding.js';
import { ENDPOINTS, type Endpoint } from './endpoints.js';
import { type Poll, encodePoll } from './poll.js';

export const SESSION_ID_BYTES = 6;

const SCHEME = 'G1';
const COUNTER_BYTES = 4;
const PAYLOAD_AT = SESSION_ID_BYTES + COUNTER_BYTES;
const LENGTH_BYTES = 4;
const DIGEST_BYTES = 32;

const digestOf = (body: Buffer): Buffer => createHash('sha256').update(body).digest();

/**
 * The agent's end of a session. Each header works once, so make a new one for every attempt. The hub ends a session
 * long before its counter could run out.
 */
export class Session {
  readonly #id: Buffer;
  readonly #key: Buffer;
  #counter = 0;

  constructor(id: Buffer, key: Buffer) {
    this.#id = id;
    this.#key = key;
  }

  /** The `Authorization` header of a git request. `body` is as it is sent, so after any compression. */
  authorize(method: 'GET' | 'POST', endpoint: Endpoint, body: Buffer = Buffer.alloc(0)): string {
    return this.#header(method, endpoint, Buffer.concat([uint32(body.length), digestOf(body)]));
  }

  /** The `Authorization` header of a POST without a body to `ENDPOINTS.poll`. It holds the whole poll. */
  authorizePoll(poll: Poll): string {
    return this.#header('POST', ENDPOINTS.poll, encodePoll(poll));
  }

  #header(method: string, endpoint: Endpoint, payload: Buffer): string {
    const signed = Buffer.concat([this.#id, uint32(++this.#counter), payload]);
    const mac = macOf(this.#key, strings(method, endpoint, signed));
    return `${SCHEME} ${Buffer.concat([signed, mac]).toString('base64url')}`;
  }
}

/** A request's `Authorization` header. Nothing in it is proven until `isAuthentic` says so. */
export interface RequestHeader {
  /** In hex. */
  readonly sessionId: string;
  readonly counter: number;
  /** For `parsePoll` or `parseBodyClaim`, by the endpoint. */
  readonly payload: Buffer;
  isAuthentic(key: Buffer, method: string, endpoint: Endpoint): boolean;
}

export function parseRequestHeader(authorization: string | undefined): RequestHeader | undefined {
  const data = credentialsOf(authorization, SCHEME);
  if (!data || data.length < PAYLOAD_AT + MAC_BYTES) return undefined;
  const signed = data.subarray(0, -MAC_BYTES);
  return {
    sessionId: data.toString('hex', 0, SESSION_ID_BYTES),
    counter: data.readUInt32BE(SESSION_ID_BYTES),
    payload: signed.subarray(PAYLOAD_AT),
    isAuthentic: (key, method, endpoint) => isMacOf(data.subarray(-MAC_BYTES), key, strings(method, endpoint, signed)),
  };
}

/** What a git request's header says of its body, so that the hub knows the size before it reads any of it. */
export interface BodyClaim {
  readonly length: number;
  matches(body: Buffer): boolean;
}

export function parseBodyClaim(payload: Buffer): BodyClaim | undefined {
  if (payload.length !== LENGTH_BYTES + DIGEST_BYTES) return undefined;
  return { length: payload.readUInt32BE(), matches: (body) => digestOf(body).equals(payload.subarray(LENGTH_BYTES)) };
}
