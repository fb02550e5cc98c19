import { spawn } from 'node:child_process';
import { ResponseBuffer, responseTooLarge } from '../../net/response-buffer.js';
import { GitError, fromNetworkError } from '../errors.js';
import { LIMITS } from '../limits.js';
import { remoteError } from '../protocol/pkt-line.js';
import type { GitService, GitTransport } from './types.js';

/** Enough to find git and the user's `safe.directory`. Inside a git hook, GIT_DIR and its kin name another repository. */
const INHERITED = ['PATH', 'HOME', 'XDG_CONFIG_HOME', 'TMPDIR', 'TEMP', 'USERPROFILE', 'SystemRoot'];
const LONGEST_STDERR = 4096;

/** The environment for a git process, without our tokens, and with messages in English. */
export function gitEnvironment(): NodeJS.ProcessEnv {
  return { ...Object.fromEntries(INHERITED.map((name) => [name, process.env[name]])), LC_ALL: 'C' };
}

/** Reaches a repository on disk, bare or not, through the programs that a git server would run. */
export class LocalTransport implements GitTransport {
  constructor(
    /** Absolute, so never taken for an option. */
    private readonly path: string,
    private readonly stallTimeoutMs: number,
  ) {}

  request(service: GitService, body: Buffer, signal?: AbortSignal): Promise<Buffer> {
    return this.#run([service.slice('git-'.length)], body, signal);
  }

  advertise(service: GitService, signal?: AbortSignal): Promise<Buffer> {
    return this.#run([service.slice('git-'.length), '--advertise-refs'], Buffer.alloc(0), signal);
  }

  redact(text: string): string {
    return text;
  }

  #run(args: readonly string[], input: Buffer, signal?: AbortSignal): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const child = spawn('git', [...args, '--stateless-rpc', this.path], {
        env: { ...gitEnvironment(), GIT_PROTOCOL: 'version=2' },
        windowsHide: true,
        signal,
      });
      const fail = (error: GitError): void => {
        clearTimeout(stall);
        child.kill();
        // A hook may outlive git and hold the pipes open.
        for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();
        reject(error);
      };
      const stall = setTimeout(
        () => fail(new GitError('Unreachable', `git did not answer for ${this.stallTimeoutMs / 1000} s.`)),
        this.stallTimeoutMs,
      );
      const answer = new ResponseBuffer(LIMITS.responseBytes);
      let stderr = '';
      child.stdout.on('data', (chunk: Buffer) => {
        stall.refresh();
        if (!answer.add(chunk)) fail(fromNetworkError(responseTooLarge(LIMITS.responseBytes, answer.received)));
      });
      child.stderr.on('data', (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-LONGEST_STDERR)));
      child.on('error', (cause: NodeJS.ErrnoException) =>
        fail(
          cause.code === 'ENOENT'
            ? new GitError('Unsupported', 'A local repository needs the git program. Install it on the PATH.')
            : new GitError('Unreachable', `Could not run git: ${cause.message}`, { cause }),
        ),
      );
      child.on('close', (code, killedBy) => {
        clearTimeout(stall);
        if (code === 0) resolve(answer.received);
        else reject(exitError(stderr || `git ended with ${code ?? killedBy}`));
      });
      // When git stops reading early, its exit says why.
      child.stdin.on('error', () => undefined).end(input);
    });
  }
}

function exitError(stderr: string): GitError {
  if (/does not appear to be a git repository|not a git repository/.test(stderr)) {
    return new GitError('NotFound', 'There is no git repository here. Name its top folder.');
  }
  return remoteError(stderr);
}
