// Enforces the caps from a worker thread, because a parser in an endless loop blocks the main thread's timers.
import { writeSync } from 'node:fs';
import { parentPort, workerData } from 'node:worker_threads';

/** The CPU time, resident bytes and time of day that the running case must not pass. All 0 between cases. */
const limits = new BigInt64Array(workerData);
const pause = new Int32Array(new SharedArrayBuffer(4));
const KINDS = ['hang', 'memory', 'hang'];

parentPort.postMessage('watching');
for (;;) {
  Atomics.wait(pause, 0, 0, 10);
  const { user, system } = process.cpuUsage();
  // Read before the limits, so that a case is never held to the limits of an earlier one.
  const used = [(user + system) / 1000, process.memoryUsage.rss(), Date.now()];
  const passed = used.findIndex((amount, index) => amount > (Atomics.load(limits, index) || Infinity));
  if (passed >= 0) {
    writeSync(2, `\nwatchdog: ${KINDS[passed]}\n`);
    process.kill(process.pid, 'SIGKILL');
  }
}
