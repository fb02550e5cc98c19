import type { Socket } from 'node:net';
import ssh2, { type AnyAuthMethod, type Client, type ClientChannel, type ServerHostKeyAlgorithm } from 'ssh2';
import { connectionFailed, stallMessage } from '../../net/errors.js';
import type { Network, StallOptions } from '../../net/network.js';
import { ResponseBuffer, responseTooLarge } from '../../net/response-buffer.js';
import { GitError, TruncatedResponse, fromNetworkError, rethrowAsGitError } from '../errors.js';
import { LIMITS } from '../limits.js';
import type { SshAccess } from '../remote.js';
import { type HostKeys, fingerprintOf, hasKey, hostKeysFor } from './known-hosts.js';

export interface CommandResult {
  /** Undefined if the server sent no exit status. */
  readonly exitCode: number | undefined;
  readonly output: Buffer;
  readonly stderr: string;
}

/** In order of preference. RSA keys are accepted only with SHA-2 signatures. */
const HOST_KEY_ALGORITHMS: readonly ServerHostKeyAlgorithm[] = [
  'ssh-ed25519',
  'ecdsa-sha2-nistp256',
  'ecdsa-sha2-nistp384',
  'ecdsa-sha2-nistp521',
  'rsa-sha2-512',
  'rsa-sha2-256',
];
const IDLE_MS = 300_000;
const KEEP_ALIVE_MS = 60_000;
/**
 * On a slow link, one command's output may queue behind another's. So while the connection is active, a command may
 * stay silent for this many stall timeouts.
 */
const QUEUED_STALL_FACTOR = 10;
const LONGEST_STDERR = 4096;

/** One authenticated ssh connection. An idle connection does not keep the process alive. */
export class SshConnection {
  readonly #client: Client;
  readonly #socket: Socket;
  readonly #running = new Set<{ onActivity(): void; onDropped(): void }>();
  #idle: NodeJS.Timeout | undefined;
  #idleMs = IDLE_MS;

  private constructor(client: Client, socket: Socket) {
    this.#client = client;
    this.#socket = socket;
    socket.on('data', () => this.#running.forEach((command) => command.onActivity()));
    socket.on('close', () => this.#running.forEach((command) => command.onDropped()));
    socket.on('end', () => socket.destroy());
    this.#scheduleIdleClose();
  }

  static async open(network: Network, access: SshAccess, stall: StallOptions): Promise<SshConnection> {
    const hostKeys = hostKeysFor(access.knownHosts, access);
    if (hostKeys.trusted.length === 0) {
      const hint = `Get one with "ssh-keyscan -p ${access.port} ${access.host}", verify it, and add it`;
      throw unauthorized(`No host key is known for ${hostKeys.name}. ${hint} to --known-hosts-file.`);
    }
    const methods = authMethods(access);
    const socket = await network.connect({ host: access.host, port: access.port }, stall).catch(rethrowAsGitError);
    socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
    return new SshConnection(
      await authenticate(socket, { hostKeys, methods, username: access.username }, stall),
      socket,
    );
  }

  get isOpen(): boolean {
    return !this.#socket.destroyed;
  }

  /** Closes the connection as soon as its running commands have ended. */
  retire(): void {
    this.#idleMs = 0;
    this.#scheduleIdleClose();
  }

  run(command: string, input: Buffer, { stallTimeoutMs, signal }: StallOptions): Promise<CommandResult> {
    return new Promise((resolve, reject) => {
      const output = new ResponseBuffer(LIMITS.responseBytes);
      let channel: ClientChannel | undefined;
      let exitCode: number | undefined;
      let stderr = '';
      const finish = (error?: GitError): void => {
        if (!this.#running.delete(listener)) return;
        for (const timer of [connectionStall, commandStall]) clearTimeout(timer);
        signal?.removeEventListener('abort', abort);
        if (error) channel?.close();
        this.#scheduleIdleClose();
        if (error) reject(error);
        else resolve({ exitCode, output: output.received, stderr });
      };
      const truncate = (message: string): void => finish(new TruncatedResponse(message, output.received));
      const disconnect = (message: string): void => {
        truncate(message);
        this.#socket.destroy();
      };
      const abort = (): void => finish(new GitError('Unreachable', 'The request was cancelled.'));
      const stallAfter = (ms: number): NodeJS.Timeout => setTimeout(() => disconnect(stallMessage(ms)), ms);
      const connectionStall = stallAfter(stallTimeoutMs);
      const commandStall = stallAfter(stallTimeoutMs * QUEUED_STALL_FACTOR);
      const listener = {
        onActivity: () => void connectionStall.refresh(),
        onDropped: () => truncate('The connection dropped.'),
      };
      this.#running.add(listener);
      clearTimeout(this.#idle);
      this.#socket.ref();
      if (signal?.aborted) return abort();
      signal?.addEventListener('abort', abort);

      const attach = (error: Error | undefined, opened: ClientChannel): void => {
        if (error) return disconnect(`The server did not run git: ${error.message}`);
        channel = opened.on('error', () => disconnect('The connection dropped.'));
        if (!this.#running.has(listener)) return opened.close();
        opened.on('data', (chunk: Buffer) => {
          if (!this.#running.has(listener)) return;
          commandStall.refresh();
          if (!output.add(chunk)) finish(fromNetworkError(responseTooLarge(LIMITS.responseBytes, output.received)));
        });
        opened.stderr.on('data', (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-LONGEST_STDERR)));
        opened.on('exit', (code: number | null) => (exitCode = code ?? undefined));
        opened.on('close', () => (exitCode === undefined && !this.isOpen ? listener.onDropped() : finish()));
        opened.end(input);
      };
      try {
        this.#client.exec(command, { env: { GIT_PROTOCOL: 'version=2' } }, attach);
      } catch {
        disconnect('The connection dropped.');
      }
    });
  }

  #scheduleIdleClose(): void {
    if (this.#running.size > 0) return;
    clearTimeout(this.#idle);
    this.#socket.unref();
    this.#idle = setTimeout(() => this.#socket.destroy(), this.#idleMs).unref();
  }
}

function authMethods({ username, keys, agentSocket }: SshAccess): AnyAuthMethod[] {
  const usable = keys.filter((key) => {
    const parsed = ssh2.utils.parseKey(key);
    return !(parsed instanceof Error) && parsed?.isPrivateKey();
  });
  const methods: AnyAuthMethod[] = usable.map((key) => ({ type: 'publickey', username, key }));
  if (agentSocket) methods.unshift({ type: 'agent', username, agent: agentSocket });
  if (methods.length > 0) return methods;
  throw unauthorized(
    keys.length > 0
      ? 'The ssh key has a passphrase, or is not a private key as ssh-keygen writes it. Use another key, or ssh-agent.'
      : 'There is no ssh key for this repository. Give one with --ssh-key-file, --credential-prefix or --credentials-file.',
  );
}

function authenticate(
  socket: Socket,
  { hostKeys, methods, username }: { hostKeys: HostKeys; methods: AnyAuthMethod[]; username: string },
  { stallTimeoutMs, signal }: StallOptions,
): Promise<Client> {
  const client = new ssh2.Client();
  const isKnown = (algorithm: string): boolean =>
    hostKeys.trusted.some(({ type }) => type === algorithm.replace(/^rsa-.*/, 'ssh-rsa'));
  return new Promise((resolve, reject) => {
    const fail = (error: GitError): void => {
      signal?.removeEventListener('abort', onDropped);
      socket.destroy();
      reject(error);
    };
    const onDropped = (): void => fail(new GitError('Unreachable', 'The connection dropped while signing in.'));
    signal?.addEventListener('abort', onDropped);
    socket.setTimeout(stallTimeoutMs, () => fail(new GitError('Unreachable', stallMessage(stallTimeoutMs))));
    client.on('close', onDropped).on('error', (error) => {
      // If ssh-agent fails, ssh2 goes on to try the key files.
      if (error.level === 'agent') return;
      const refused = error.level === 'client-authentication';
      fail(
        refused
          ? unauthorized(
              `The server accepts none of the ssh keys for ${username}. Add the public key to the repository as a deploy key, or check the user name.`,
            )
          : fromNetworkError(connectionFailed(error)),
      );
    });
    client.on('ready', () => {
      signal?.removeEventListener('abort', onDropped);
      socket.setTimeout(0);
      resolve(client);
    });
    if (signal?.aborted) return onDropped();
    client.connect({
      sock: socket,
      username,
      authHandler: methods,
      readyTimeout: 0,
      // A server with several host keys presents the first type in our list, so put the types in known_hosts first.
      algorithms: { serverHostKey: [...HOST_KEY_ALGORITHMS].sort((a, b) => Number(isKnown(b)) - Number(isKnown(a))) },
      hostVerifier: (key: Buffer): boolean => {
        if (hasKey(hostKeys.trusted, key)) return true;
        const problem = hasKey(hostKeys.revoked, key)
          ? "is revoked. Ask the server's administrator for its new key, and add that to --known-hosts-file."
          : 'is not among the known ones. If the server really has a new key, add it to --known-hosts-file.';
        reject(unauthorized(`The host key ${fingerprintOf(key)} of ${hostKeys.name} ${problem}`));
        return false;
      },
    });
  });
}

function unauthorized(message: string): GitError {
  return new GitError('Unauthorized', message);
}
