/** Names the reason on every refusal, so that an agent can tell the gateway's answer from a proxy's. */
export const REASON_HEADER = 'gitmada-reason';

interface RefusalRow {
  readonly status: number;
  readonly message: string;
  readonly retryAfterSeconds?: number;
}

/** Newer hubs may add reasons, so an agent goes by the status for one that it does not know. */
export const REFUSALS = {
  BadRequest: { status: 400, message: "The request does not follow the gateway's protocol." },
  SignInNeeded: {
    status: 401,
    message:
      'This is a gitmada gateway, and no token works here. An agent that shows this is too old to sign in: upgrade it, or give it the git repository again. Other commands and git need the URL of the git repository.',
  },
  KeyRefused: { status: 403, message: 'The gateway does not take this key for this cluster.' },
  NotFound: { status: 404, message: 'This is a gitmada gateway, and has nothing at this path.' },
  TooSlow: { status: 408, message: 'The body of the request arrived too slowly.' },
  Repeated: { status: 409, message: 'The gateway has seen this request before, and may have carried it out then.' },
  TooLarge: { status: 413, message: 'The request, or its answer, is larger than the gateway allows.' },
  RateLimited: { status: 429, message: 'This cluster is over one of its limits.', retryAfterSeconds: 1 },
  Failed: { status: 500, message: "The request failed. See the hub's log." },
  NotReady: {
    status: 503,
    message: 'The hub has not read its state and the source from the git host yet.',
    retryAfterSeconds: 1,
  },
  Stopping: { status: 503, message: 'The hub is stopping.', retryAfterSeconds: 1 },
  Busy: { status: 503, message: 'The gateway has no room for this transfer now.', retryAfterSeconds: 2 },
  Pending: {
    status: 503,
    message: 'The report has not reached the git host yet. It may still do so.',
    retryAfterSeconds: 1,
  },
} as const satisfies Record<string, RefusalRow>;

export type RefusalReason = keyof typeof REFUSALS;

export function parseRefusalReason(header: string | string[] | undefined): RefusalReason | undefined {
  return typeof header === 'string' && Object.hasOwn(REFUSALS, header) ? (header as RefusalReason) : undefined;
}
