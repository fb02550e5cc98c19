import pLimit from 'p-limit';
import type { StallOptions } from '../../net/network.js';
import { TruncatedResponse, GitError } from '../errors.js';
import type { SshLocation } from '../location.js';
import { FLUSH, PacketReader, remoteError } from '../protocol/pkt-line.js';
import type { TransportOptions } from '../remote.js';
import type { CommandResult, SshConnection } from './ssh-connection.js';
import type { GitService, GitTransport } from './types.js';

/** OpenSSH allows ten sessions per connection, but frees each one slightly after it ends, so stay well below that. */
const MAX_CONCURRENT_COMMANDS = 4;

/** Runs git's server commands over one ssh connection, which is kept open and reopened when needed. */
export class SshTransport implements GitTransport {
  readonly #location: SshLocation;
  readonly #options: TransportOptions;
  readonly #limit = pLimit(MAX_CONCURRENT_COMMANDS);
  #current: { readonly access: string; readonly opening: Promise<SshConnection>; ready?: SshConnection } | undefined;

  constructor(location: SshLocation, options: TransportOptions) {
    this.#location = location;
    this.#options = options;
  }

  async request(service: GitService, body: Buffer, signal?: AbortSignal): Promise<Buffer> {
    // In protocol version 2, upload-pack waits for more commands until it receives a flush.
    const isCommand = new PacketReader(body).isAt('command=');
    const input = isCommand ? Buffer.concat([body, Buffer.from(FLUSH)]) : body;
    const responseIn = (output: Buffer): Buffer | undefined => {
      const response = afterAdvertisement(output);
      if (response === undefined || !isCommand || new PacketReader(output).isAt('version 2')) return response;
      throw new GitError('Protocol', 'The server did not respond in git protocol version 2.');
    };
    const result = await this.#run(service, input, signal).catch((error: unknown) => {
      if (!(error instanceof TruncatedResponse)) throw error;
      const received = responseIn(error.received);
      throw received ? new TruncatedResponse(error.message, received, { reason: error.reason }) : error;
    });
    const response = responseIn(result.output);
    if (response === undefined) throw refusal(result);
    if (response.length === 0) throw remoteError(result.stderr || 'nothing');
    return response;
  }

  async advertise(service: GitService, signal?: AbortSignal): Promise<Buffer> {
    try {
      const result = await this.#run(service, Buffer.from(FLUSH), signal);
      if (afterAdvertisement(result.output) === undefined) throw refusal(result);
      return result.output;
    } catch (error) {
      // Azure DevOps drops the connection right after responding, so accept an advertisement that is complete.
      if (error instanceof TruncatedResponse && afterAdvertisement(error.received) !== undefined) return error.received;
      throw error;
    }
  }

  /** There is nothing to redact: the server never sees the private key, so it cannot echo it. */
  redact(text: string): string {
    return text;
  }

  #run(service: GitService, input: Buffer, signal?: AbortSignal): Promise<CommandResult> {
    const stall = { stallTimeoutMs: this.#options.stallTimeoutMs, signal };
    // Quote the path exactly as git does, which is the only form that git-shell accepts.
    const command = `${service} '${this.#location.path.replace(/['!]/g, "'\\$&'")}'`;
    return this.#limit(async () => {
      signal?.throwIfAborted();
      const before = this.#current?.ready;
      const connection = await this.#connect(stall);
      return connection.run(command, input, stall).catch(async (error: unknown) => {
        // Retry a read once if a reused connection had died while idle. Never retry a push: if the first attempt
        // succeeded, the retry would be refused as stale.
        const wasDead = connection === before && error instanceof TruncatedResponse && error.received.length === 0;
        if (!wasDead || service !== 'git-upload-pack') throw error;
        return (await this.#connect(stall)).run(command, input, stall);
      });
    });
  }

  /**
   * Reuses the open connection, unless the keys or known hosts have changed. So revoking a key takes effect on the next
   * request.
   */
  async #connect(stall: StallOptions): Promise<SshConnection> {
    const { ssh, network } = this.#options;
    if (!ssh)
      throw new GitError(
        'Unauthorized',
        'An ssh repository needs a key and known hosts. Give them with --ssh-key-file and --known-hosts-file.',
      );
    const [given, { SshConnection }] = await Promise.all([ssh(this.#location), import('./ssh-connection.js')]);
    const access = JSON.stringify(given);
    const last = this.#current;
    if (last?.access === access && last.ready?.isOpen !== false) return last.opening;

    last?.opening.then(
      (connection) => connection.retire(),
      () => undefined,
    );
    const opening = SshConnection.open(network, given, stall);
    this.#current = { access, opening };
    try {
      const ready = await opening;
      if (this.#current?.opening === opening) this.#current.ready = ready;
      return ready;
    } catch (error) {
      if (this.#current?.opening === opening) this.#current = undefined;
      throw error;
    }
  }
}

/**
 * Over ssh, the server sends its advertisement before every response. Returns what follows, or undefined if the
 * advertisement is incomplete.
 */
function afterAdvertisement(output: Buffer): Buffer | undefined {
  const reader = new PacketReader(output);
  try {
    reader.skip(FLUSH);
    return reader.rest();
  } catch {
    return undefined;
  }
}

/** Classifies the error when the server did not start git. Each host words these errors differently. */
function refusal({ exitCode, output, stderr }: CommandResult): GitError {
  const serverText = (stderr || output.toString('utf8', 0, 1000)).trim() || `nothing, and ended with ${exitCode}`;
  const isMissing = /not appear to be a git repo|(repository|project).* (not (be )?found|not exist)|cannot find repo/i;
  const isDenied = /denied|permission|unauthorized|not (authorized|allowed)|read.only/i;
  const reason = isMissing.test(serverText) ? 'NotFound' : isDenied.test(serverText) ? 'Unauthorized' : 'Protocol';
  return new GitError(reason, `The remote says: ${serverText}`);
}
