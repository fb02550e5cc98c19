import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import { run } from '../../src/sandbox/process.js';
import { cacheDir, currentInstall, publishInstall, withInstallLock } from '../../src/sandbox/program-cache.js';

/** The package that holds each program, on conda-forge and in Debian. */
const PACKAGES = {
  actionlint: { conda: 'actionlint' },
  age: { conda: 'age', debian: 'age' },
  'age-keygen': { conda: 'age', debian: 'age' },
  argocd: { conda: 'argocd-cli' },
  chromium: { debian: 'chromium' },
  'docker-registry': { debian: 'docker-registry' },
  gitea: { conda: 'gitea' },
  helm: { conda: 'kubernetes-helm' },
  ip: { debian: 'iproute2' },
  kustomize: { conda: 'kustomize' },
  nginx: { conda: 'nginx' },
  'prometheus-alertmanager': { debian: 'prometheus-alertmanager' },
  promtool: { conda: 'prometheus', debian: 'prometheus' },
  'redis-server': { conda: 'redis-server', debian: 'redis-server' },
  sops: { conda: 'go-sops' },
  ssh: { conda: 'openssh', debian: 'openssh-client' },
  'ssh-keygen': { conda: 'openssh', debian: 'openssh-client' },
  sshd: { conda: 'openssh', debian: 'openssh-server' },
  vault: { conda: 'vault' },
};

const found = new Map();

/**
 * Resolves to the absolute path of a program that tests need: from PATH, or else installed once. An install can take
 * minutes, so call it in a `beforeAll` with a timeout to match.
 */
export function tool(name) {
  if (!found.has(name)) found.set(name, locate(name));
  return found.get(name);
}

async function locate(name) {
  const present = onPath(name);
  if (present) return present;
  if (!Object.hasOwn(PACKAGES, name)) throw new Error(`${name} is not on PATH, and tools.ts lists no package for it.`);
  const { conda, debian } = PACKAGES[name];
  const failures = [];
  for (const install of [conda && (() => condaProgram(name, conda)), debian && (() => fromDebian(name, debian))]) {
    try {
      if (install) return await install();
    } catch (error) {
      failures.push(`  - ${error.message.slice(-1500)}`);
    }
  }
  const ways = [
    conda && `micromamba create -p ~/${conda} -c conda-forge ${conda}`,
    debian && `apt-get install ${debian}`,
  ];
  throw new Error(
    [
      `This test needs ${name}. It is not on PATH, and installing it failed:`,
      ...failures,
      `Install it and put it on PATH, for example with: ${ways.filter(Boolean).join(', or: ')}`,
    ].join('\n'),
  );
}

/** The path of a program from conda-forge. `packages` are installed once, into a folder of the cache named for `pkg`. */
export async function condaProgram(name, pkg, packages = [pkg]) {
  const root = join(cacheDir(process.env), `${pkg}-${process.platform}-${process.arch}`);
  const inInstall = (dir) => dir && which(name, [join(dir, 'env', 'bin'), join(dir, 'env', 'sbin')]);
  const cached = async () => inInstall(await currentInstall(root));
  const install = async () => {
    const installer = ['micromamba', 'mamba', 'conda'].map(onPath).find(Boolean);
    if (!installer) throw new Error('None of micromamba, mamba and conda is on PATH.');
    await publishInstall(root, async (dir) => {
      const channel = ['--override-channels', '--channel', 'conda-forge'];
      await run(installer, ['create', '--yes', '--quiet', '--prefix', join(dir, 'env'), ...channel, ...packages]);
      if (!inInstall(dir)) throw new Error(`conda-forge's ${pkg} has no ${name}.`);
    });
    return cached();
  };
  return (await cached()) ?? underLock(async () => (await cached()) ?? install(), root);
}

async function fromDebian(name, pkg) {
  const apt = onPath('apt-get');
  if (!apt || process.getuid?.() !== 0) throw new Error(`Only root, with apt-get, can install Debian's ${pkg}.`);
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  const install = () =>
    run(apt, ['-o', 'DPkg::Lock::Timeout=300', 'install', '--yes', '--no-install-recommends', pkg], { env });
  return underLock(async () => {
    // A new machine may have no package lists yet.
    if (!onPath(name)) await install().catch(() => run(apt, ['update'], { env }).then(install));
    const path = onPath(name);
    if (!path) throw new Error(`Debian's ${pkg} has no ${name}.`);
    return path;
  });
}

function underLock(install, root = join(cacheDir(process.env), 'apt')) {
  return withInstallLock(root, () => undefined, install);
}

/** Servers live in /usr/sbin, which an ordinary user's PATH lacks. */
function onPath(name) {
  return which(name, [...(process.env.PATH ?? '').split(delimiter).filter(isAbsolute), '/usr/sbin']);
}

function which(name, dirs) {
  return dirs
    .map((dir) => join(dir, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return statSync(path).isFile();
      } catch {
        return false;
      }
    });
}
