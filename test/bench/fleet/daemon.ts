import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { builtScript } from '../../../src/sandbox/built-script.js';
import { environmentWithout, logTail, startDaemon } from '../../../src/sandbox/process.js';
import { memoryOf } from '../cluster/processes.js';
import { WEBHOOK_FLAGS, announcePush } from '../webhook.js';
import { logLines } from './rig.js';

const TIMEOUT_MS = 600_000;

/** A hub daemon that steps only when a webhook wakes it. */
export async function startHub(rig, repository) {
  const flags = ['--interval', '1h', ...WEBHOOK_FLAGS];
  const daemon = startDaemon(process.execPath, [builtScript('cli/main.js'), ...rig.hubArgs(repository), ...flags], {
    logFile: join(rig.dir, 'hub.log'),
    env: environmentWithout('GITMADA_'),
  });
  const steps = async () => logLines(await daemon.log()).filter(({ decideMs }) => decideMs !== undefined);
  const urlOf = async (path) => new URL(path, logLines(await daemon.log()).find(({ msg }) => msg === 'Listening').url);
  const nextStep = async (seen) => {
    for (const start = Date.now(); (await steps()).length <= seen; await delay(100))
      assert(daemon.running && Date.now() - start < TIMEOUT_MS, `The hub took no step:\n${await logTail(daemon)}`);
    return (await steps())[seen];
  };
  return {
    started: () => nextStep(0),
    /** Wakes the hub, and returns the timings that it logs for the step. */
    async step() {
      const seen = (await steps()).length;
      const answer = await announcePush(await urlOf('/webhook'), 'refs/heads/main');
      assert.equal(answer.status, 202, await answer.text());
      return nextStep(seen);
    },
    peakMegabytes: async () => memoryOf([daemon], 'VmHWM'),
    metrics: async () => (await fetch(await urlOf('/metrics'))).text(),
    stop: () => daemon.stop(),
  };
}
