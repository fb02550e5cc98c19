import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { run } from '../../../src/sandbox/process.js';
import { findPrograms } from '../../../src/sandbox/programs.js';
import { tool } from '../../support/tools.js';
import type { Row, Setting } from '../results.js';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;
const OWN_NETWORK = ['--user', '--map-root-user', '--net'];

/**
 * Runs a module's `measure` in a network namespace that has nothing but loopback. Argo CD's controller serves its metrics
 * on every interface, and has no flag to change that.
 */
export async function isolated(module: URL, { progress, ...setting }: Setting): Promise<Row[]> {
  await run('unshare', [...OWN_NETWORK, 'true']).catch((cause) => {
    throw new Error('This suite needs Linux, and a user who may make user and network namespaces.', { cause });
  });
  // Install the programs first, because the namespace has no network.
  const [ip] = await Promise.all([
    tool('ip'),
    tool('argocd'),
    tool('redis-server'),
    findPrograms({ onProgress: progress }),
  ]);
  const main = fileURLToPath(new URL('isolated-main.ts', import.meta.url));
  const node = [process.execPath, ...process.execArgv, main, module.href, JSON.stringify(setting)];
  const child = spawn('unshare', [...OWN_NETWORK, 'sh', '-c', '"$0" link set lo up && exec "$@"', ip, ...node], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  const closed = once(child, 'close');
  let rows: Row[];
  child.on('message', (message: any) => (message.rows ? (rows = message.rows) : progress(message.progress)));

  // The servers die with the child, a moment later.
  let interrupted: NodeJS.Signals;
  const interrupt = (signal: NodeJS.Signals) => child.kill((interrupted = signal));
  for (const signal of SIGNALS) process.on(signal, interrupt);
  const [code] = await closed;
  for (const signal of SIGNALS) process.off(signal, interrupt);
  if (interrupted) {
    rmSync(setting.dir, { recursive: true, force: true, maxRetries: 10 });
    process.kill(process.pid, interrupted);
  }
  if (code !== 0) throw new Error('The trials did not finish. See above.');
  return rows;
}
