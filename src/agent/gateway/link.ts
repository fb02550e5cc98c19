import type { Remote } from '../../git/remote.js';

export type { GatewayLink, GatewayPoll } from '../../git/gateway-link.js';
export type AgentRemote = Remote;

/** The `cause` of a GitError, if the gateway or a proxy has said when to try again. */
export class RetryAfter extends Error {
  constructor(readonly ms: number) {
    super(`The server asks to wait ${Math.ceil(ms / 1000)} s.`);
  }
}
