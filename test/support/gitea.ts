import { execFile } from 'node:child_process';
import { chmodSync, chownSync, copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { reservePorts } from '../../src/sandbox/ports.js';
import { startDaemon, waitUntilReady } from '../../src/sandbox/process.js';
import { tool } from './tools.js';

const NOBODY = 65534;

const settings = (dir, port) => `
WORK_PATH = ${dir}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
LOCAL_ROOT_URL = http://127.0.0.1:${port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = ${dir}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
`;

/** A real Gitea on loopback that contacts nothing else. Start it in `beforeAll`, and stop it in `afterAll`. */
export async function startGitea() {
  const installed = await tool('gitea');
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-gitea-'));
  const ports = await reservePorts();
  const url = `http://127.0.0.1:${ports.apiServer}`;
  const config = join(dir, 'app.ini');
  writeFileSync(config, settings(dir, ports.apiServer));
  mkdirSync(join(dir, 'home'));

  // Gitea refuses to run as root. It runs as `nobody` from a copy, because that user cannot read root's cache folder.
  let command = [installed];
  if (process.getuid() === 0) {
    const copy = join(dir, 'gitea');
    copyFileSync(installed, copy);
    chmodSync(copy, 0o755);
    for (const path of [dir, config, join(dir, 'home')]) chownSync(path, NOBODY, NOBODY);
    command = ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups', copy];
  }
  const [program, ...args] = [...command, '--config', config];
  const env = {
    PATH: '/usr/local/bin:/usr/bin:/bin',
    HOME: join(dir, 'home'),
    USER: 'nobody',
    GITEA_WORK_DIR: dir,
    // Each push starts Gitea again for its hooks, and these make a start cheaper. See control-planes/global-setup.ts.
    GOGC: process.env.GOGC,
    GOMAXPROCS: process.env.GOMAXPROCS,
  };
  const daemon = startDaemon(program, [...args, 'web'], { logFile: join(dir, 'gitea.log'), env });

  const gitea = {
    url,
    log: () => daemon.log(),
    /** The path of a repository on Gitea's disk. */
    pathOf: (owner, name) => join(dir, 'data/gitea-repositories', owner, `${name}.git`),
    /**
     * Creates a user. The returned `api` calls Gitea's API as that user, returns the parsed response, and throws on an
     * error.
     */
    async addUser(name, scopes = ['all']) {
      const user = ['--username', name, '--email', `${name}@gitmada.invalid`, '--random-password'];
      const access = ['--must-change-password=false', '--access-token', '--access-token-scopes', scopes.join()];
      const create = [...args, 'admin', 'user', 'create', ...user, ...access];
      const { stdout } = await promisify(execFile)(program, create, { env, cwd: dir });
      const [token] = /\b[0-9a-f]{40}\b/.exec(stdout);
      const api = async (method, path, body = undefined) => {
        const response = await fetch(`${url}/api/v1${path}`, {
          method,
          headers: { authorization: `token ${token}`, 'content-type': 'application/json' },
          body: body && JSON.stringify(body),
        });
        const text = await response.text();
        if (!response.ok) throw new Error(`${method} ${path} gave ${response.status}: ${text}`);
        return text && response.headers.get('content-type')?.includes('json') ? JSON.parse(text) : text;
      };
      return { name, token, api };
    },
    async stop() {
      await daemon.stop('SIGKILL');
      ports.release();
      rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
    },
  };
  try {
    await waitUntilReady({ gitea: daemon }, async () => (await fetch(`${url}/api/healthz`)).ok);
  } catch (error) {
    await gitea.stop();
    throw error;
  }
  return gitea;
}
