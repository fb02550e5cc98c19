import { existsSync, mkdirSync, readFileSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gitEnvironment } from '../../src/git/transport/local.js';
import { run } from '../../src/sandbox/process.js';
import { startGitDaemon } from '../support/git-daemon.js';

/**
 * Git calls this twice for each ref: with the ref locked (`prepared`), and once it has moved (`committed`). It notes both.
 * If `trap` names this moment, the one push that wins the `mv` stays here until `sprung` is removed.
 */
const HOOK = `#!/bin/sh
while read -r old new ref; do
  echo "$1 $(date +%s%3N) $old $new $ref" >> ref-updates
  { read -r trap < trap; } 2> /dev/null || continue
  case "$1 $ref" in "$trap"*)
    mv trap sprung 2> /dev/null && while [ -e sprung ]; do sleep 0.05; done
  esac
done
exit 0
`;

/** Takes over from the sandbox's git server, on its port. */
export class GitHost {
  constructor({ sandbox }) {
    this.sandbox = sandbox;
    this.path = sandbox.repo.path;
  }

  async takeOver() {
    mkdirSync(join(this.path, 'hooks'), { recursive: true });
    writeFileSync(join(this.path, 'hooks/reference-transaction'), HOOK, { mode: 0o755 });
    // Every object that was ever pushed stays, to be examined.
    await this.git(['config', 'receive.autogc', 'false']);
    await this.sandbox.git.pause();
    await this.start();
  }

  git(args, input = undefined) {
    return run('git', args, { cwd: this.path, env: gitEnvironment(), input });
  }

  async start() {
    const { dir, git, repo } = this.sandbox;
    const logFile = join(dir, 'logs/git.log');
    const { daemon, ready } = startGitDaemon({ root: dirname(this.path), port: git.port, token: repo.token, logFile });
    // Known before it is ready, so that an interruption can still kill it.
    this.daemon = daemon;
    await ready;
  }

  /** The server leads a process group, which holds its git children and nothing else. */
  async kill() {
    if (!this.daemon?.running) return;
    process.kill(-this.daemon.pid, 'SIGKILL');
    await this.daemon.exited;
  }

  /** While the server is down and the user is not pushing, these are all stale. */
  locks() {
    const refs = readdirSync(join(this.path, 'refs'), { recursive: true }).map((name) => join('refs', name));
    return [...readdirSync(this.path), ...refs]
      .filter((name) => name.endsWith('.lock'))
      .map((name) => join(this.path, name));
  }

  setTrap({ state, ref }) {
    writeFileSync(join(this.path, 'trap.new'), `${state} refs/heads/gitmada/${ref}\n`);
    renameSync(join(this.path, 'trap.new'), join(this.path, 'trap'));
  }

  get hasSprung() {
    return existsSync(join(this.path, 'sprung'));
  }

  clearTrap() {
    for (const name of ['trap', 'sprung']) rmSync(join(this.path, name), { force: true });
  }

  log() {
    return readFileSync(join(this.path, 'ref-updates'), 'utf8');
  }
}
