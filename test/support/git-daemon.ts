import { fileURLToPath } from 'node:url';
import { gitEnvironment } from '../../src/git/transport/local.js';
import { startDaemon, waitUntilReady } from '../../src/sandbox/process.js';

const SCRIPT = fileURLToPath(new URL('git-daemon-main.js', import.meta.url));

/** Runs the sandbox's git server, from `dist/`, as a separate process that leads its own process group. */
export function startGitDaemon({ root, port, token, logFile }) {
  const env = { ...gitEnvironment(), GIT_DAEMON_TOKEN: token };
  const daemon = startDaemon(process.execPath, [SCRIPT, root, String(port)], { logFile, env });
  const ready = waitUntilReady({ 'The git server': daemon }, async () => (await daemon.log()).includes('Listening'));
  return { daemon, ready };
}
