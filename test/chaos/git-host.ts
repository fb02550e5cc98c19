import { existsSync, mkdirSync, readFileSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gitEnvironment } from '../../src/git/transport/local.js';
import { run } from '../../src/sandbox/process.js';
import { startGitDaemon } from '../support/git-daemon.js';

/**
 * A `reference-transaction` hook. Git calls it twice for each ref: while the ref is locked (`prepared`), and after the
 * ref has moved (`committed`). The hook logs both. If the file `pause_at` names this state and ref, the one push that
 * renames the file to `paused` waits in the hook until `paused` is removed.
 */
const HOOK = `#!/bin/sh
while read -r old new ref; do
  echo "$1 $(date +%s%3N) $old $new $ref" >> ref-updates
  { read -r pause_at < pause_at; } 2> /dev/null || continue
  case "$1 $ref" in "$pause_at"*)
    mv pause_at paused 2> /dev/null && while [ -e paused ]; do sleep 0.05; done
  esac
done
exit 0
`;

/** Replaces the sandbox's git server with one on the same port that is a process of its own, and so can be killed. */
export class GitHost {
  constructor({ sandbox }) {
    this.sandbox = sandbox;
    this.path = sandbox.repo.path;
  }

  async takeOver() {
    mkdirSync(join(this.path, 'hooks'), { recursive: true });
    writeFileSync(join(this.path, 'hooks/reference-transaction'), HOOK, { mode: 0o755 });
    // Without garbage collection, the checks can read every object that was ever pushed.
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
    // Stored before the server is ready, so that an interrupted run can still kill the server.
    this.daemon = daemon;
    await ready;
  }

  /** Kills the server's process group, which holds the server and its git child processes. */
  async kill() {
    if (!this.daemon?.running) return;
    process.kill(-this.daemon.pid, 'SIGKILL');
    await this.daemon.exited;
  }

  /**
   * The lock files in the repository. While the server is down and the user is not pushing, every one of them is stale.
   */
  locks() {
    const refs = readdirSync(join(this.path, 'refs'), { recursive: true }).map((name) => join('refs', name));
    return [...readdirSync(this.path), ...refs]
      .filter((name) => name.endsWith('.lock'))
      .map((name) => join(this.path, name));
  }

  pauseNextPush({ state, ref }) {
    writeFileSync(join(this.path, 'pause_at.new'), `${state} refs/heads/gitmada/${ref}\n`);
    renameSync(join(this.path, 'pause_at.new'), join(this.path, 'pause_at'));
  }

  get isPushPaused() {
    return existsSync(join(this.path, 'paused'));
  }

  resumePush() {
    for (const name of ['pause_at', 'paused']) rmSync(join(this.path, name), { force: true });
  }

  log() {
    return readFileSync(join(this.path, 'ref-updates'), 'utf8');
  }
}
