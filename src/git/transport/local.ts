import { spawn } from 'node:child_process';
import { ResponseBuffer, responseTooLarge } from '../../net/response-buffer.js';
import { GitError, fromNetworkError } from '../errors.js';
import { LIMITS } from '../limits.js';
import { remoteError } from '../protocol/pkt-line.js';
import type { GitService, GitTransport } from './types.js';

/**
 * The variables that git needs to run and to find the user's `safe.directory`. GIT_DIR and the like are left out,
 * because inside a git hook they point to another repository.
 */
const INHERITED = ['PATH', 'HOME', 'XDG_CONFIG_HOME', 'TMPDIR', 'TEMP', 'USERPROFILE', 'SystemRoot'];
const LONGEST_STDERR = 4096;

/** The environment for a git process. It omits our tokens, and selects English messages, which we match on. */
export function gitEnvironment(): NodeJS.ProcessEnv {
  return { ...Object.fromEntries(INHERITED.map((name) => [name, process.env[name]])), LC_ALL: 'C' };
}

/** Accesses a repository on disk, bare or not, by running git-upload-pack and git-receive-pack as a server would. */
export class LocalTransport implements GitTransport {
  constructor(
    /** An absolute path, so git can never mistake it for an option. */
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
        // A hook may outlive git and keep the pipes open, so close them explicitly.
        for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();
        reject(error);
      };
      const stall = setTimeout(
        () => fail(new GitError('Unreachable', `git produced no output for ${this.stallTimeoutMs / 1000} s.`)),
        this.stallTimeoutMs,
      );
      const output = new ResponseBuffer(LIMITS.responseBytes);
      let stderr = '';
      child.stdout.on('data', (chunk: Buffer) => {
        stall.refresh();
        if (!output.add(chunk)) fail(fromNetworkError(responseTooLarge(LIMITS.responseBytes, output.received)));
      });
      child.stderr.on('data', (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-LONGEST_STDERR)));
      child.on('error', (cause: NodeJS.ErrnoException) =>
        fail(
          cause.code === 'ENOENT'
            ? new GitError('Unsupported', 'A local repository needs the git program. Install git on the PATH.')
            : new GitError('Unreachable', `Could not run git: ${cause.message}`, { cause }),
        ),
      );
      child.on('close', (code, killedBy) => {
        clearTimeout(stall);
        if (code === 0) resolve(output.received);
        else reject(exitError(stderr || `git ended with ${code ?? killedBy}`));
      });
      // Ignore EPIPE. If git stops reading early, its exit code and stderr explain why.
      child.stdin.on('error', () => undefined).end(input);
    });
  }
}

function exitError(stderr: string): GitError {
  if (/does not appear to be a git repository|not a git repository/.test(stderr)) {
    return new GitError('NotFound', "The folder is not a git repository. Give the repository's top folder.");
  }
  return remoteError(stderr);
}
