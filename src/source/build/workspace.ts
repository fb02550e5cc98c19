import { execFile } from 'node:child_process';
import { accessSync, constants, rmSync, statSync } from 'node:fs';
import { mkdir, mkdtemp, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import pLimit from 'p-limit';
import type { Diagnostic } from '../../api/diagnostics.js';
import { SOPS_START } from '../../api/protocol/secrets.js';
import type { SourceFile } from '../files/source-file.js';
import { fail, failTransiently, orFail } from './failure.js';

/** What the builds may use of the world. */
export interface BuildOptions {
  /** For PATH, the cache folder, and the proxy of a download. Programs are given none of the rest. */
  readonly env: NodeJS.ProcessEnv;
  readonly timeLimitMs: number;
  readonly outputLimitBytes: number;
  readonly contentOf: (file: SourceFile) => Promise<Uint8Array | Diagnostic>;
}

export type ProgramResult = { readonly output: string } | { readonly complaint: string };

/** Limits how many Helm and Kustomize builds run at once in this process. */
const limitBuilds = pLimit(4);

/** A private temporary folder, in which a program finds the files that it was given and no others. */
export class Workspace {
  readonly #stop = new AbortController();

  private constructor(
    readonly dir: string,
    private readonly options: BuildOptions,
  ) {}

  static use<Result>(options: BuildOptions, work: (workspace: Workspace) => Promise<Result>): Promise<Result> {
    return limitBuilds(async () => {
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
      fail(undefined, 'InvalidPath', `${JSON.stringify(path)} is no safe file name. Rename it.`);
    const onDisk = join(this.dir, path);
    await mkdir(dirname(onDisk), { recursive: true });
    await writeFile(onDisk, content, { flag: 'wx', mode: 0o600 });
  }

  /** The workspace's own path is taken out of a complaint, so that the same failure always reads the same. */
  run(name: 'helm' | 'kustomize', args: readonly string[], variables: NodeJS.ProcessEnv = {}): Promise<ProgramResult> {
    const { env, timeLimitMs, outputLimitBytes } = this.options;
    const home = join(this.dir, 'home');
    const program = findProgram(name, env);
    const options = {
      cwd: this.dir,
      // With nothing on its PATH, it can start neither git nor a plugin.
      env: { ...variables, HOME: home, PATH: home, TMPDIR: home, TZ: 'UTC', KUBECONFIG: join(home, 'none') },
      timeout: timeLimitMs,
      maxBuffer: outputLimitBytes,
      killSignal: 'SIGKILL',
      signal: this.#stop.signal,
    } as const;
    return new Promise<[{ code?: unknown; killed?: boolean; signal?: unknown } | null, string, string]>((resolve) => {
      execFile(program, args, options, (...ending) => resolve(ending)).stdin?.end();
    }).then(([error, output, stderr]) => {
      if (!error) return { output };
      if (error.code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER')
        fail(undefined, 'OutputTooLarge', `${name} wrote more than ${outputLimitBytes} bytes. Split what it builds.`);
      if (error.killed)
        failTransiently(undefined, 'BuildTimedOut', `${name} was stopped after ${timeLimitMs / 1000} s.`);
      if (typeof error.code !== 'number')
        failTransiently(
          undefined,
          'BuildFailed',
          `${program} did not run to its end (${String(error.code ?? error.signal)}).`,
        );
      return { complaint: stderr.replaceAll(`${this.dir}/`, '').trim() };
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
    `This needs the program ${name}, which is not on PATH. Install it.`,
  );
}

/** SOPS encrypts the comments among a Secret's values too. Those get no token, and no program passes them on. */
const ENCRYPTED_COMMENT = /#[ \t]*ENC\[AES256_GCM,[\w+/=:,]*,type:comment\]/g;

/** A file's content for a program, which could encode ciphertext or an LFS pointer past recognition. */
export async function readInput(file: SourceFile, { contentOf }: BuildOptions): Promise<Buffer> {
  const content = Buffer.from(orFail(await contentOf(file)));
  const location = { file: file.path, line: 1 };
  if (content.includes(SOPS_START) && content.toString().replace(ENCRYPTED_COMMENT, '').includes(SOPS_START)) {
    const message =
      "Only a Secret's manifest is decrypted, and this encrypted file is none. Commit its values as a Secret, encrypted with SOPS, and keep this file out of the chart or kustomization.";
    fail(location, 'StrayEncryptedValue', message);
  }
  if (content.subarray(0, 64).toString().startsWith('version https://git-lfs.github.com/spec/'))
    fail(location, 'LfsPointer', 'The file is a Git LFS pointer. Commit its content without LFS.');
  return content;
}
