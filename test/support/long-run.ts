import { constants } from 'node:os';
import { LiveFleet } from './live-fleet.js';

/**
 * Starts a LiveFleet without a hub or agents, calls `run(fleet, signal, atExit)`, and exits with 0 if that returns
 * true. The fleet's processes and folder are removed before any exit, including one by Ctrl-C.
 */
export async function runOnFleet(members, options, run) {
  const interruption = new AbortController();
  const { signal } = interruption;
  // `on`, not `once`: a Ctrl-C arrives twice, from the terminal and again from npm.
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interruption.abort(name));
  process.on('uncaughtException', (error) => interruption.abort(error));
  const interrupted = new Promise((resolve) => signal.addEventListener('abort', () => resolve(false)));
  const cleanUps = [];
  let fleet;
  let passed = false;
  try {
    console.error(`Starting ${members.length} control planes`);
    // These runs have no pool of control planes, and every request is meant to reach git.
    const own = { controlPlane: undefined, gitServer: undefined };
    fleet = await LiveFleet.start(members, { ...options, ...own, signal, start: { hub: false, agents: false } });
    passed = await Promise.race([interrupted, run(fleet, signal, (cleanUp) => cleanUps.push(cleanUp))]);
  } catch (error) {
    if (!signal.aborted) console.error(error);
  }
  const { reason } = signal;
  if (reason) console.error('Stopped by', reason);
  interruption.abort();
  for (const cleanUp of cleanUps) await cleanUp();
  await fleet?.stop();
  process.exit(typeof reason === 'string' ? 128 + constants.signals[reason] : passed ? 0 : 1);
}
