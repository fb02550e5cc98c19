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
  /** `undefined` if the server named none. */
  readonly exitCode: number | undefined;
  readonly output: Buffer;
  readonly stderr: string;
}

/** In order of preference. RSA keys sign with SHA-2 only. */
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
/** On a slow link an answer may queue behind another, so a command gets this many stall timeouts while others move. */
const PATIENCE_BEHIND_OTHERS = 10;
const LONGEST_STDERR = 4096;

/** One signed-in connection. While no command runs, it does not keep the process alive. */
export class SshConnection {
  readonly #client: Client;
  readonly #socket: Socket;
  readonly #running = new Set<{ heard(): void; dropped(): void }>();
  #idle: NodeJS.Timeout | undefined;
  #idleMs = IDLE_MS;

  private constructor(client: Client, socket: Socket) {
    this.#client = client;
    this.#socket = socket;
    socket.on('data', () => this.#running.forEach((command) => command.heard()));
    socket.on('close', () => this.#running.forEach((command) => command.dropped()));
    socket.on('end', () => socket.destroy());
    this.#rest();
  }

  static async open(network: Network, access: SshAccess, patience: StallOptions): Promise<SshConnection> {
    const hostKeys = hostKeysFor(access.knownHosts, access);
    if (hostKeys.trusted.length === 0) {
      const mend = `Get one with "ssh-keyscan -p ${access.port} ${access.host}", verify it, and add it`;
      throw unauthorized(`No host key is known for ${hostKeys.name}. ${mend} to --known-hosts-file.`);
    }
    const methods = signInMethods(access);
    const socket = await network.connect({ host: access.host, port: access.port }, patience).catch(rethrowAsGitError);
    socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
    return new SshConnection(await signIn(socket, { hostKeys, methods, username: access.username }, patience), socket);
  }

  get isOpen(): boolean {
    return !this.#socket.destroyed;
  }

  /** Closes as soon as its commands have ended. */
  retire(): void {
    this.#idleMs = 0;
    this.#rest();
  }

  run(command: string, input: Buffer, { stallTimeoutMs, signal }: StallOptions): Promise<CommandResult> {
    return new Promise((resolve, reject) => {
      const output = new ResponseBuffer(LIMITS.responseBytes);
      let channel: ClientChannel | undefined;
      let exitCode: number | undefined;
      let stderr = '';
      const finish = (error?: GitError): void => {
        if (!this.#running.delete(listener)) return;
        for (const timer of [silence, ownSilence]) clearTimeout(timer);
        signal?.removeEventListener('abort', abort);
        if (error) channel?.close();
        this.#rest();
        if (error) reject(error);
        else resolve({ exitCode, output: output.received, stderr });
      };
      const cut = (message: string): void => finish(new TruncatedResponse(message, output.received));
      const breakOff = (message: string): void => {
        cut(message);
        this.#socket.destroy();
      };
      const abort = (): void => finish(new GitError('Unreachable', 'The request was cancelled.'));
      const stallAfter = (ms: number): NodeJS.Timeout => setTimeout(() => breakOff(stallMessage(ms)), ms);
      const silence = stallAfter(stallTimeoutMs);
      const ownSilence = stallAfter(stallTimeoutMs * PATIENCE_BEHIND_OTHERS);
      const listener = { heard: () => void silence.refresh(), dropped: () => cut('The connection dropped.') };
      this.#running.add(listener);
      clearTimeout(this.#idle);
      this.#socket.ref();
      if (signal?.aborted) return abort();
      signal?.addEventListener('abort', abort);

      const attach = (error: Error | undefined, opened: ClientChannel): void => {
        if (error) return breakOff(`The server did not run git: ${error.message}`);
        channel = opened.on('error', () => breakOff('The connection dropped.'));
        if (!this.#running.has(listener)) return opened.close();
        opened.on('data', (chunk: Buffer) => {
          if (!this.#running.has(listener)) return;
          ownSilence.refresh();
          if (!output.add(chunk)) finish(fromNetworkError(responseTooLarge(LIMITS.responseBytes, output.received)));
        });
        opened.stderr.on('data', (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-LONGEST_STDERR)));
        opened.on('exit', (code: number | null) => (exitCode = code ?? undefined));
        opened.on('close', () => (exitCode === undefined && !this.isOpen ? listener.dropped() : finish()));
        opened.end(input);
      };
      try {
        this.#client.exec(command, { env: { GIT_PROTOCOL: 'version=2' } }, attach);
      } catch {
        breakOff('The connection dropped.');
      }
    });
  }

  #rest(): void {
    if (this.#running.size > 0) return;
    clearTimeout(this.#idle);
    this.#socket.unref();
    this.#idle = setTimeout(() => this.#socket.destroy(), this.#idleMs).unref();
  }
}

function signInMethods({ username, keys, agentSocket }: SshAccess): AnyAuthMethod[] {
  const usable = keys.filter((key) => {
    const parsed = ssh2.utils.parseKey(key);
    return !(parsed instanceof Error) && parsed?.isPrivateKey();
  });
  const methods: AnyAuthMethod[] = usable.map((key) => ({ type: 'publickey', username, key }));
  if (agentSocket) methods.unshift({ type: 'agent', username, agent: agentSocket });
  if (methods.length > 0) return methods;
  throw unauthorized(
    keys.length > 0
      ? 'The ssh key has a passphrase, or is no private key in the format of ssh-keygen. Use another, or ssh-agent.'
      : 'There is no ssh key for it. Give one with --ssh-key-file, --credential-prefix or --credentials-file.',
  );
}

function signIn(
  socket: Socket,
  { hostKeys, methods, username }: { hostKeys: HostKeys; methods: AnyAuthMethod[]; username: string },
  { stallTimeoutMs, signal }: StallOptions,
): Promise<Client> {
  const client = new ssh2.Client();
  const isKnown = (algorithm: string): boolean =>
    hostKeys.trusted.some(({ type }) => type === algorithm.replace(/^rsa-.*/, 'ssh-rsa'));
  return new Promise((resolve, reject) => {
    const fail = (error: GitError): void => {
      signal?.removeEventListener('abort', dropped);
      socket.destroy();
      reject(error);
    };
    const dropped = (): void => fail(new GitError('Unreachable', 'The connection dropped while signing in.'));
    signal?.addEventListener('abort', dropped);
    socket.setTimeout(stallTimeoutMs, () => fail(new GitError('Unreachable', stallMessage(stallTimeoutMs))));
    client.on('close', dropped).on('error', (error) => {
      // The key files are tried next.
      if (error.level === 'agent') return;
      const refused = error.level === 'client-authentication';
      fail(
        refused
          ? unauthorized(`The server accepts none of the ssh keys for ${username}.`)
          : fromNetworkError(connectionFailed(error)),
      );
    });
    client.on('ready', () => {
      signal?.removeEventListener('abort', dropped);
      socket.setTimeout(0);
      resolve(client);
    });
    if (signal?.aborted) return dropped();
    client.connect({
      sock: socket,
      username,
      authHandler: methods,
      readyTimeout: 0,
      // A server with several keys shows the first kind that we ask for, so those that we know come first.
      algorithms: { serverHostKey: [...HOST_KEY_ALGORITHMS].sort((a, b) => Number(isKnown(b)) - Number(isKnown(a))) },
      hostVerifier: (key: Buffer): boolean => {
        if (hasKey(hostKeys.trusted, key)) return true;
        const problem = hasKey(hostKeys.revoked, key)
          ? 'is revoked.'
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
