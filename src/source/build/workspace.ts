import { execFile } from 'node:child_process';
import { accessSync, constants, rmSync, statSync } from 'node:fs';
import { mkdir, mkdtemp, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import pLimit from 'p-limit';
import type { Diagnostic } from '../../api/diagnostics.js';
import { type EncryptedFile, SOPS_START, type Token } from '../../api/protocol/secrets.js';
import type { ChartAccess } from '../../runtime/chart-access.js';
import type { SourceFile } from '../files/source-file.js';
import { fail, failTransiently, orFail } from './failure.js';

/** The hub's keys, as far as a chart with encrypted values files needs them. */
export interface Decrypter {
  /** Each value in base64, or the reasons why the file does not open. */
  open(file: EncryptedFile): Promise<{ values: ReadonlyMap<Token, string>; errors: readonly Diagnostic[] }>;
  /** A hash that only the hub can compute. Undefined if it lacks the key for that. */
  keyedHash(value: unknown): string | undefined;
}

/** The environment and limits for Helm and Kustomize builds. */
export interface BuildOptions {
  /**
   * The process's environment. It is used only to find Helm and Kustomize, the chart cache folder, and the proxy and CA
   * settings for chart downloads. The programs inherit no other variable from it.
   */
  readonly env: NodeJS.ProcessEnv;
  readonly chartAccess?: ChartAccess;
  /** Without one, a chart is rendered with stand-ins for its encrypted values. */
  readonly decrypter?: Decrypter;
  /** Takes the place of the queue that the builds of every commit share. */
  readonly queue?: Queue;
  readonly timeLimitMs: number;
  readonly outputLimitBytes: number;
  readonly contentOf: (file: SourceFile) => Promise<Uint8Array | Diagnostic>;
}

type Queue = <Result>(build: () => Promise<Result>) => Promise<Result>;

export type ProgramResult = { readonly output: string } | { readonly stderr: string };

/** Limits how many Helm and Kustomize builds run at once in this process. */
const limitBuilds: Queue = pLimit(4);

/**
 * A private temporary folder in which Helm or Kustomize runs. It holds only the files that the build is allowed to
 * read.
 */
export class Workspace {
  readonly #stop = new AbortController();

  private constructor(
    readonly dir: string,
    private readonly options: BuildOptions,
  ) {}

  static use<Result>(options: BuildOptions, work: (workspace: Workspace) => Promise<Result>): Promise<Result> {
    return (options.queue ?? limitBuilds)(async () => {
      try {
        const workspace = new Workspace(await realpath(await mkdtemp(join(tmpdir(), 'gitmada-build-'))), options);
        return await workspace.#during(work);
      } catch (error) {
        if (!(error instanceof Error && 'syscall' in error && 'code' in error)) throw error;
        const message = `The build's files cannot be written in ${tmpdir()} (${String(error.code)}). Set TMPDIR to a folder with room.`;
        return failTransiently(undefined, 'BuildFailed', message);
      }
    });
  }

  async #during<Result>(work: (workspace: Workspace) => Promise<Result>): Promise<Result> {
    const abandon = (): void => {
      this.#stop.abort();
      rmSync(this.dir, { recursive: true, force: true });
    };
    process.once('exit', abandon);
    try {
      await mkdir(join(this.dir, 'home'));
      return await work(this);
    } finally {
      process.off('exit', abandon);
      await rm(this.dir, { recursive: true, force: true, maxRetries: 3 });
    }
  }

  async write(path: string, content: Uint8Array | string): Promise<void> {
    if (/(^|\/)\.\.(\/|$)|[\\\0]/.test(path))
      fail(undefined, 'InvalidPath', `${JSON.stringify(path)} is not a safe file name. Rename the file.`);
    const onDisk = join(this.dir, path);
    await mkdir(dirname(onDisk), { recursive: true });
    await writeFile(onDisk, content, { flag: 'wx', mode: 0o600 });
  }

  /**
   * Runs a program in the workspace. The folder's random path is removed from stderr, so that the same failure always
   * gives the same message. The hub stores that message in the ledger, where each change costs a commit.
   */
  run(
    name: 'helm' | 'kustomize',
    args: readonly string[],
    variables: NodeJS.ProcessEnv = {},
    input = '',
  ): Promise<ProgramResult> {
    const { env, timeLimitMs, outputLimitBytes } = this.options;
    const home = join(this.dir, 'home');
    const program = findProgram(name, env);
    const options = {
      cwd: this.dir,
      // PATH points to an empty folder, so the program can start neither git nor a plugin.
      env: { ...variables, HOME: home, PATH: home, TMPDIR: home, TZ: 'UTC', KUBECONFIG: join(home, 'none') },
      timeout: timeLimitMs,
      maxBuffer: outputLimitBytes,
      killSignal: 'SIGKILL',
      signal: this.#stop.signal,
    } as const;
    return new Promise<[{ code?: unknown; killed?: boolean; signal?: unknown } | null, string, string]>((resolve) => {
      const { stdin } = execFile(program, args, options, (...ending) => resolve(ending));
      // A program that ends before it has read its input is reported by its exit code.
      stdin?.on('error', () => undefined).end(input);
    }).then(([error, output, stderr]) => {
      if (!error) return { output };
      if (error.code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER')
        fail(
          undefined,
          'OutputTooLarge',
          `${name} wrote more than ${outputLimitBytes} bytes of output. Split the chart or kustomization into smaller ones.`,
        );
      if (error.killed)
        failTransiently(
          undefined,
          'BuildTimedOut',
          `${name} was stopped after ${timeLimitMs / 1000} s, and is tried again later. If this repeats, split the chart or kustomization into smaller ones.`,
        );
      if (typeof error.code !== 'number')
        failTransiently(
          undefined,
          'BuildFailed',
          `${program} could not start, or was killed (${String(error.code ?? error.signal)}). Check that it is executable and has enough memory.`,
        );
      return { stderr: stderr.replaceAll(`${this.dir}/`, '').trim() };
    });
  }
}

function findProgram(name: string, env: NodeJS.ProcessEnv): string {
  const file = process.platform === 'win32' ? `${name}.exe` : name;
  for (const folder of (env.PATH ?? '').split(delimiter).filter(isAbsolute)) {
    try {
      accessSync(join(folder, file), constants.X_OK);
      if (statSync(join(folder, file)).isFile()) return join(folder, file);
    } catch {
      continue;
    }
  }
  return failTransiently(
    undefined,
    'MissingProgram',
    `The build needs the program ${name}, which is not on PATH. Install it.`,
  );
}

/**
 * Matches a YAML comment that SOPS has encrypted, as it does with comments among a Secret's values. Unlike other
 * ciphertext, these are allowed in a build's input, because Helm and Kustomize drop comments.
 */
const ENCRYPTED_COMMENT = /#[ \t]*ENC\[AES256_GCM,[\w+/=:,]*,type:comment\]/g;

/**
 * Reads a file for Helm or Kustomize. SOPS ciphertext and Git LFS pointers are refused here, because the program could
 * base64-encode them, and then no later check would notice.
 */
export async function readInput(file: SourceFile, { contentOf }: BuildOptions): Promise<Buffer> {
  const content = Buffer.from(orFail(await contentOf(file)));
  const location = { file: file.path, line: 1 };
  if (content.includes(SOPS_START) && content.toString().replace(ENCRYPTED_COMMENT, '').includes(SOPS_START)) {
    const message =
      "Only a Secret's manifest is decrypted, and this SOPS-encrypted file is not one. Commit its values as a Secret, encrypted with SOPS, and keep this file out of the chart or kustomization.";
    fail(location, 'StrayEncryptedValue', message);
  }
  if (content.subarray(0, 64).toString().startsWith('version https://git-lfs.github.com/spec/'))
    fail(location, 'LfsPointer', 'The file is a Git LFS pointer. Commit its content without LFS.');
  return content;
}
