import { GitError, causeOf } from '../../git/errors.js';

/** A failure of a repository that has never answered this agent, which has a signing key for it and no git credential. */
export class PossibleGatewayError extends GitError {
  constructor(error: GitError) {
    super(error.reason, `${error.message} If this is a gateway, check that the hub is running.`, causeOf(error));
  }
}

/** The `cause` of a GitError, if the gateway or a proxy has said when to try again. */
export class RetryAfter extends Error {
  constructor(readonly ms: number) {
    super(`The server asks to wait ${Math.ceil(ms / 1000)} s.`);
  }
}
