import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { generateSigningKey } from '../../../src/crypto/ssh-keys.js';
import { gitEnvironment } from '../../../src/git/transport/local.js';
import { builtScript } from '../../../src/sandbox/built-script.js';
import { startGitServer } from '../../../src/sandbox/git-server.js';
import { environmentWithout, run } from '../../../src/sandbox/process.js';

const PROBE = new URL('./usage-probe.js', import.meta.url).href;
const IDENTITY = ['-c', 'user.name=bench', '-c', 'user.email=bench@gitmada.invalid', '-c', 'gc.auto=0'];

export const git = (cwd, args, input = undefined) =>
  run('git', [...IDENTITY, ...args], { cwd, input, env: gitEnvironment() });

export async function secondsOf(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export const logLines = (log) => log.split('\n').flatMap((line) => (/^\{.*\}$/.test(line) ? JSON.parse(line) : []));

/** Runs the command as a process of its own, from start to exit. */
export async function timeGitmada(args) {
  const start = performance.now();
  const child = spawn(process.execPath, ['--import', PROBE, builtScript('cli/main.js'), ...args], {
    env: environmentWithout('GITMADA_'),
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
  });
  const [[code], stdout, stderr, peak] = await Promise.all([once(child, 'exit'), ...child.stdio.slice(1).map(text)]);
  const seconds = (performance.now() - start) / 1000;
  if (code !== 0) throw new Error(`gitmada ${args[0]} exited with ${code}:\n${stderr.slice(-2000)}`);
  return { seconds, megabytes: Number(peak) / 1e6, stdout, stderr };
}

/** A clone with a source in it, a `git http-backend`, and the hub's key. */
export class Rig {
  #repositories = 0;

  static async start(dir, files) {
    const rig = new Rig(dir, await startGitServer({ root: join(dir, 'served') }));
    await git(dir, ['init', '--quiet', '--initial-branch=main', rig.clone]);
    await rig.commit(files);
    return rig;
  }

  constructor(
    readonly dir,
    readonly server,
  ) {
    const { publicKey, privateText } = generateSigningKey('hub');
    this.clone = join(dir, 'clone');
    this.hubKey = this.save('hub-key', privateText);
    this.hubPublicKey = this.save('hub-key.pub', publicKey);
    this.signers = this.save('signers', `* ${publicKey}\n`);
  }

  save(path, content) {
    const file = join(this.dir, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content, { mode: 0o600 });
    return file;
  }

  async commit(files) {
    for (const [path, content] of files) this.save(join('clone', path), content);
    await git(this.clone, ['add', '--all']);
    await git(this.clone, ['commit', '--quiet', '--message', 'Edit']);
    return (await git(this.clone, ['rev-parse', 'HEAD'])).trim();
  }

  push({ url }) {
    return git(this.clone, ['push', '--quiet', url, 'main']);
  }

  /** A new repository that holds the source and nothing else. */
  async repository() {
    const repository = await this.server.createRepository(`fleet-${++this.#repositories}`);
    await this.push(repository);
    return repository;
  }

  hubArgs({ url }) {
    return ['hub', '--repo', url, '--signing-key', this.hubKey, '--log-level', 'debug'];
  }

  async coldHub(repository) {
    const result = await timeGitmada([...this.hubArgs(repository), '--once']);
    return { ...result, phases: logLines(result.stderr).findLast(({ decideMs }) => decideMs !== undefined) };
  }
}
