import { constants } from 'node:os';
import { LiveFleet } from './live-fleet.js';

/**
 * Runs a command on a LiveFleet whose hub and agents it starts itself, and exits: with 0 if `run(fleet, signal, atExit)`
 * gives true. However it ends, Ctrl-C included, the fleet's processes and folder go first.
 */
export async function runOnFleet(members, options, run) {
  const interruption = new AbortController();
  const { signal } = interruption;
  // Not `once`: npm passes on a Ctrl-C that the terminal has sent already.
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
