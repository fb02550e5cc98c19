import pLimit from 'p-limit';
import type { StallOptions } from '../../net/network.js';
import { TruncatedResponse, GitError } from '../errors.js';
import type { SshLocation } from '../location.js';
import { FLUSH, PacketReader, remoteError } from '../protocol/pkt-line.js';
import type { TransportOptions } from '../remote.js';
import type { CommandResult, SshConnection } from './ssh-connection.js';
import type { GitService, GitTransport } from './types.js';

/** OpenSSH allows ten commands on a connection, and frees each a little after it has ended. */
const COMMANDS_AT_ONCE = 4;

/** Runs git's server programs over one ssh connection, which is kept open and made again when needed. */
export class SshTransport implements GitTransport {
  readonly #location: SshLocation;
  readonly #options: TransportOptions;
  readonly #limit = pLimit(COMMANDS_AT_ONCE);
  #current: { readonly access: string; readonly opening: Promise<SshConnection>; ready?: SshConnection } | undefined;

  constructor(location: SshLocation, options: TransportOptions) {
    this.#location = location;
    this.#options = options;
  }

  async request(service: GitService, body: Buffer, signal?: AbortSignal): Promise<Buffer> {
    // In protocol version 2, upload-pack takes commands until it gets a flush.
    const isCommand = new PacketReader(body).isAt('command=');
    const input = isCommand ? Buffer.concat([body, Buffer.from(FLUSH)]) : body;
    const answerIn = (output: Buffer): Buffer | undefined => {
      const answer = afterAdvertisement(output);
      if (answer === undefined || !isCommand || new PacketReader(output).isAt('version 2')) return answer;
      throw new GitError('Protocol', 'The server did not answer in git protocol version 2.');
    };
    const result = await this.#run(service, input, signal).catch((error: unknown) => {
      if (!(error instanceof TruncatedResponse)) throw error;
      const received = answerIn(error.received);
      throw received ? new TruncatedResponse(error.message, received, { reason: error.reason }) : error;
    });
    const answer = answerIn(result.output);
    if (answer === undefined) throw refusal(result);
    if (answer.length === 0) throw remoteError(result.stderr || 'nothing');
    return answer;
  }

  async advertise(service: GitService, signal?: AbortSignal): Promise<Buffer> {
    try {
      const result = await this.#run(service, Buffer.from(FLUSH), signal);
      if (afterAdvertisement(result.output) === undefined) throw refusal(result);
      return result.output;
    } catch (error) {
      // Azure DevOps closes the connection once it has answered.
      if (error instanceof TruncatedResponse && afterAdvertisement(error.received) !== undefined) return error.received;
      throw error;
    }
  }

  /** The server never sees a private key, so it cannot echo one. */
  redact(text: string): string {
    return text;
  }

  #run(service: GitService, input: Buffer, signal?: AbortSignal): Promise<CommandResult> {
    const patience = { stallTimeoutMs: this.#options.stallTimeoutMs, signal };
    // Quoted as git does it, which is the only form that git-shell accepts.
    const command = `${service} '${this.#location.path.replace(/['!]/g, "'\\$&'")}'`;
    return this.#limit(async () => {
      signal?.throwIfAborted();
      const before = this.#current?.ready;
      const connection = await this.#connect(patience);
      return connection.run(command, input, patience).catch(async (error: unknown) => {
        // It may have died while idle. A repeated push would be refused as stale although the first had landed.
        const wasDead = connection === before && error instanceof TruncatedResponse && error.received.length === 0;
        if (!wasDead || service !== 'git-upload-pack') throw error;
        return (await this.#connect(patience)).run(command, input, patience);
      });
    });
  }

  /** Changed keys or known hosts end a connection, so that a revocation takes effect at once. */
  async #connect(patience: StallOptions): Promise<SshConnection> {
    const { ssh, network } = this.#options;
    if (!ssh) throw new GitError('Unauthorized', 'An ssh repository needs a key and known hosts.');
    const [given, { SshConnection }] = await Promise.all([ssh(this.#location), import('./ssh-connection.js')]);
    const access = JSON.stringify(given);
    const last = this.#current;
    if (last?.access === access && last.ready?.isOpen !== false) return last.opening;

    last?.opening.then(
      (connection) => connection.retire(),
      () => undefined,
    );
    const opening = SshConnection.open(network, given, patience);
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

/** Over ssh, every answer follows a list of what the server has and can do. */
function afterAdvertisement(output: Buffer): Buffer | undefined {
  const reader = new PacketReader(output);
  try {
    reader.skip(FLUSH);
    return reader.rest();
  } catch {
    return undefined;
  }
}

/** Why git did not start. Each host has its own words. */
function refusal({ exitCode, output, stderr }: CommandResult): GitError {
  const said = (stderr || output.toString('utf8', 0, 1000)).trim() || `nothing, and ended with ${exitCode}`;
  const isMissing = /not appear to be a git repo|(repository|project).* (not (be )?found|not exist)|cannot find repo/i;
  const isDenied = /denied|permission|unauthorized|not (authorized|allowed)|read.only/i;
  const reason = isMissing.test(said) ? 'NotFound' : isDenied.test(said) ? 'Unauthorized' : 'Protocol';
  return new GitError(reason, `The remote says: ${said}`);
}
