import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { run } from '../../src/sandbox/process.js';
import { cacheDir, currentInstall, publishInstall, withInstallLock } from '../../src/sandbox/program-cache.js';

/** The commit that defines format 1. */
export const FORMAT_1_COMMIT = '8aa886f';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The `gitmada` script of an earlier commit of this repository, built once with that commit's own dependencies. */
export async function releasedScript(commit = FORMAT_1_COMMIT) {
  const root = join(cacheDir(process.env), `release-${commit}`);
  const build = async (dir) => {
    const archive = join(dir, 'source.tar');
    await run('git', ['archive', '-o', archive, commit], { cwd: ROOT }).catch((cause) => {
      throw new Error(`This test needs commit ${commit}. In a shallow clone, run "git fetch --unshallow".`, { cause });
    });
    await run('tar', ['-xf', archive], { cwd: dir });
    await run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--prefer-offline'], { cwd: dir });
    await run('npx', ['tsc', '--noCheck'], { cwd: dir });
  };
  await withInstallLock(
    root,
    () => undefined,
    async () => (await currentInstall(root)) ?? publishInstall(root, build),
  );
  return join(await currentInstall(root), 'dist', 'cli', 'main.js');
}
