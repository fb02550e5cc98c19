import type { GitTransport } from '../transport/types.js';

const MAX_MESSAGE_LENGTH = 1000;

/** Makes a server's text safe to log. The text may echo a credential, contain terminal escapes or be of any length. */
export function sanitize(transport: Pick<GitTransport, 'redact'>, text: string): string {
  return transport
    .redact(text)
    .replace(/\p{Cc}+/gu, ' ')
    .slice(0, MAX_MESSAGE_LENGTH);
}
