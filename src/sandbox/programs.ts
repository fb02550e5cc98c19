import { access, constants, stat } from 'node:fs/promises';
import { delimiter, isAbsolute, join } from 'node:path';
import { messageOf } from '../api/diagnostics.js';
import { logTail, startDaemon } from './process.js';
import { cacheDir, currentInstall, publishInstall, withInstallLock } from './program-cache.js';
import { KUBERNETES_MINOR, KUBERNETES_PROGRAMS, type ReleaseOptions, downloadReleases } from './releases.js';

const NAMES = ['etcd', ...KUBERNETES_PROGRAMS] as const;
const INSTALLERS = ['micromamba', 'mamba', 'conda'];
const CONDA_PACKAGES = [`kubernetes-server=${KUBERNETES_MINOR}`, `kubernetes-client=${KUBERNETES_MINOR}`, 'etcd'];

/** The absolute path of each program. */
export type Programs = Readonly<Record<(typeof NAMES)[number], string>>;

export interface FindOptions extends ReleaseOptions {
  /** The environment that provides PATH, GITMADA_CACHE_DIR and XDG_CACHE_HOME. Default: `process.env`. */
  readonly env?: NodeJS.ProcessEnv;
}

/**
 * Finds etcd and the Kubernetes programs. PATH is used only if it has all of them, because a lone kubectl there may be
 * of any version. Otherwise they come from the cache, and are installed there on first use.
 */
export async function findPrograms(options: FindOptions = {}): Promise<Programs> {
  const { env = process.env, onProgress } = options;
  const root = join(cacheDir(env), `kubernetes-${KUBERNETES_MINOR}-${process.platform}-${process.arch}`);
  const found = (await programsIn(searchPath(env))) ?? (await cachedPrograms(root));
  if (found) return found;
  const onWait = (): void => onProgress?.('Waiting for another process that is installing Kubernetes');
  return withInstallLock(root, onWait, async () => (await cachedPrograms(root)) ?? install(root, env, options));
}

async function install(root: string, env: NodeJS.ProcessEnv, options: FindOptions): Promise<Programs> {
  const failures: string[] = [];
  const methods = new Map<string, (dir: string) => Promise<void>>();
  for (const name of INSTALLERS) {
    const installer = await which(name, searchPath(env));
    if (installer) methods.set(`${name} from conda-forge`, (dir) => installFromCondaForge(installer, dir, env));
  }
  if (methods.size === 0) failures.push(`None of ${INSTALLERS.join(', ')} is on PATH.`);
  methods.set('the official releases', (dir) => downloadReleases(binOf(dir), options));

  for (const [method, fill] of methods) {
    options.onProgress?.(`Installing Kubernetes ${KUBERNETES_MINOR} and etcd into ${root}, once, with ${method}`);
    try {
      await publishInstall(root, async (dir) => {
        await fill(dir);
        const missing = await missingFrom([binOf(dir)]);
        if (missing.length > 0) throw new Error(`The installed files lack ${missing.join(', ')}.`);
      });
      const programs = await cachedPrograms(root);
      if (programs) return programs;
    } catch (error) {
      failures.push(`With ${method}: ${messageOf(error)}`);
    }
  }
  throw new Error(
    [
      `The sandbox needs ${NAMES.join(', ')}. PATH lacks ${(await missingFrom(searchPath(env))).join(', ')}, and installing failed:`,
      ...failures.map((failure) => `  - ${failure.replaceAll('\n', '\n    ')}`),
      `Install Kubernetes ${KUBERNETES_MINOR} and etcd 3.4 or later, and put all five programs on PATH. With micromamba:`,
      `  micromamba create -p ~/kubernetes -c conda-forge ${CONDA_PACKAGES.join(' ')}`,
      '  export PATH=~/kubernetes/bin:$PATH',
    ].join('\n'),
  );
}

async function installFromCondaForge(installer: string, dir: string, env: NodeJS.ProcessEnv): Promise<void> {
  const args = ['create', '--yes', '--prefix', join(dir, 'env'), '--override-channels', '--channel', 'conda-forge'];
  const daemon = startDaemon(installer, [...args, ...CONDA_PACKAGES], { logFile: join(dir, 'install.log'), env });
  if ((await daemon.exited) !== 0) throw new Error(`${installer} failed. Its log ends:\n${await logTail(daemon)}`);
}

function binOf(install: string): string {
  return join(install, 'env', 'bin');
}

async function cachedPrograms(root: string): Promise<Programs | undefined> {
  const install = await currentInstall(root);
  return install === undefined ? undefined : programsIn([binOf(install)]);
}

async function programsIn(dirs: readonly string[]): Promise<Programs | undefined> {
  const entries = await Promise.all(NAMES.map(async (name) => [name, await which(name, dirs)] as const));
  return entries.every(([, path]) => path) ? (Object.fromEntries(entries) as Programs) : undefined;
}

async function missingFrom(dirs: readonly string[]): Promise<string[]> {
  const paths = await Promise.all(NAMES.map((name) => which(name, dirs)));
  return NAMES.filter((_, index) => !paths[index]);
}

function searchPath(env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? '').split(delimiter).filter((dir) => isAbsolute(dir));
}

async function which(name: string, dirs: readonly string[]): Promise<string | undefined> {
  for (const path of dirs.map((dir) => join(dir, name))) {
    const isProgram = await access(path, constants.X_OK).then(
      async () => (await stat(path)).isFile(),
      () => false,
    );
    if (isProgram) return path;
  }
  return undefined;
}
