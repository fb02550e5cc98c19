import type { SigningKey } from '../../crypto/ssh-keys.js';
import { isGatewayChallenge } from '../../gateway/protocol/challenge.js';
import { GitError } from '../../git/errors.js';
import { parseLocation } from '../../git/location.js';
import { openRemote } from '../../git/open.js';
import type { Remote, RemoteOptions } from '../../git/remote.js';
import { Network } from '../../net/network.js';
import { PossibleGatewayError } from './errors.js';

export interface AgentRemoteOptions extends RemoteOptions {
  readonly cluster: string;
  /** Called for each sign-in, so that the key can be rotated without a restart. */
  readonly signing: (() => SigningKey) | undefined;
}

/**
 * Opens an agent's state repository. It is taken for a git host until a 401 says that it is a gateway, so a git host
 * gets no request that is meant for one.
 */
export function openAgentRemote(location: string, given: AgentRemoteOptions): Remote {
  const { cluster, signing, network = new Network() } = given;
  let challenge: string | undefined;
  let opening: Promise<Remote> | undefined;
  let gateway: Remote | undefined;
  const onUnauthorized = (header: string | undefined): void => {
    if (isGatewayChallenge(header)) challenge = header;
  };
  const parsed = parseLocation(location);
  let mayBeGateway = signing !== undefined && parsed.kind === 'http' && !parsed.username && !parsed.password;
  const token: RemoteOptions['token'] = async (...args) => {
    const login = await given.token?.(...args);
    mayBeGateway &&= !login;
    return login;
  };
  const host = openRemote(location, { ...given, network, token, onUnauthorized });
  const { url } = host;

  const send = async <Result>(request: (remote: Remote) => Promise<Result>): Promise<Result> => {
    if (gateway) return request(gateway);
    try {
      const result = await request(host);
      mayBeGateway = false;
      return result;
    } catch (error) {
      if (challenge === undefined) throw mayBeGateway && isUnanswered(error) ? new PossibleGatewayError(error) : error;
    }
    opening ??= import('./client/remote.js').then(({ openGateway }) =>
      openGateway({ url, cluster, signing, network, challenge }),
    );
    return request((gateway = await opening));
  };
  return {
    url,
    get gateway() {
      return gateway?.gateway;
    },
    listRefs: (...args) => send((remote) => remote.listRefs(...args)),
    fetch: (...args) => send((remote) => remote.fetch(...args)),
    push: (...args) => send((remote) => remote.push(...args)),
  };
}

/** An Ingress answers 404 or 503 for a Service that has no pod. */
function isUnanswered(error: unknown): error is GitError {
  return error instanceof GitError && (error.reason === 'Unreachable' || error.reason === 'NotFound');
}
