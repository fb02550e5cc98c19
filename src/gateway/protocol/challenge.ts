import { randomBytes } from 'node:crypto';
import { MAC_BYTES, fromBase64Url, isMacOf, macOf } from './encoding.js';
import { EXCHANGE_KEY_BYTES, KeyExchange } from './key-exchange.js';

/** Long enough for a queue of sign-ins and a slow link. Only the hub's own monotonic clock measures it. */
export const CHALLENGE_LIFETIME_MS = 60_000;

const TIME_BYTES = 6;
const NONCE_BYTES = 10;
const LONGEST_CHALLENGE = 512;

/** Whether a 401 came from a gateway, by its `WWW-Authenticate` header. */
export function isGatewayChallenge(header: string | undefined): boolean {
  return /(?:^|,\s*)Gitmada(?:\s|$)/i.test(header ?? '');
}

/**
 * The challenge for version 1 in a `WWW-Authenticate` header. It starts with the hub's X25519 key, and the rest means
 * nothing to an agent. Undefined if the gateway does not offer that version.
 */
export function parseChallenge(header: string | undefined): Buffer | undefined {
  const text = isGatewayChallenge(header) ? /[\s,]v1="([\w-]+)"/.exec(header ?? '')?.[1] : undefined;
  const challenge = fromBase64Url(text ?? '');
  return challenge && challenge.length > EXCHANGE_KEY_BYTES && challenge.length <= LONGEST_CHALLENGE
    ? challenge
    : undefined;
}

/**
 * Issues challenges and recognises its own, without remembering any. Its secrets last as long as the object, so a
 * restarted or second hub takes none of them.
 */
export class Challenges {
  readonly exchange = new KeyExchange();
  readonly #secret = randomBytes(32);
  /** Added to every time, so that a challenge does not tell for how long the hub has run. */
  readonly #offset = randomBytes(5).readUIntBE(0, 5);

  /** A `WWW-Authenticate` header. `now` is monotonic, in ms. */
  issue(now: number): string {
    const time = Buffer.alloc(TIME_BYTES);
    time.writeUIntBE(Math.floor(now) + this.#offset, 0, TIME_BYTES);
    const data = Buffer.concat([this.exchange.publicKey, time, randomBytes(NONCE_BYTES)]);
    return `Gitmada v1="${Buffer.concat([data, macOf(this.#secret, data)]).toString('base64url')}"`;
  }

  /** Whether this object issued the challenge, and it has not expired. The caller must see that it is used once. */
  isFresh(challenge: Buffer, now: number): boolean {
    if (!isMacOf(challenge.subarray(-MAC_BYTES), this.#secret, challenge.subarray(0, -MAC_BYTES))) return false;
    return now + this.#offset - challenge.readUIntBE(EXCHANGE_KEY_BYTES, TIME_BYTES) < CHALLENGE_LIFETIME_MS;
  }
}
