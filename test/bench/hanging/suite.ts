import { setTimeout as delay } from 'node:timers/promises';
import { statusRef } from '../../../src/state/refs.js';
import { run } from '../../../src/sandbox/process.js';
import { startWebhook } from '../../support/admission-webhook.js';
import { configMapWebhook } from '../../support/config-map-webhook.js';
import { configMap, namespace, yamlOf } from '../../support/manifests.js';
import { type ReconcilerUnderTest, changeImage, deliver } from '../cluster/delivery.js';
import { startGitmada } from '../cluster/gitmada.js';
import { type Testbed, runTrials } from '../cluster/testbed.js';
import { collectionOf, pathOf } from '../cluster/workload.js';
import type { Row, Setting } from '../results.js';

const NAMESPACE = 'covered';
const OBJECTS = 300;
/** How long pushes are counted for, from the commit whose writes hang. */
const WATCHED_MS = 45_000;
const [EXTRA_SECONDS, FIRST_ERROR_SECONDS] = [2, 15];

const covered = (value: string) =>
  Array.from({ length: OBJECTS }, (_, index) => configMap(`item-${index}`, { value }, { namespace: NAMESPACE }));
const coveredFile = (value: string) => ({ 'covered.yaml': yamlOf([namespace(NAMESPACE), ...covered(value)]) });

/** Seconds from notifying the agent of a new image in this team, together with these files, until it is applied. */
async function change(testbed: Testbed, reconciler: ReconcilerUnderTest, team: string, files = undefined) {
  if (files) await reconciler.commit(files);
  const { appliedAt } = await testbed.time([await changeImage(testbed, reconciler, team)], testbed.forge.push);
  return (appliedAt - testbed.forge.pushedAt.get(reconciler.appliesFrom)) / 1000;
}

async function drift(testbed: Testbed, team: string) {
  const target = testbed.teams.get(team).find(({ kind }) => kind === 'ConfigMap');
  const edit = () => testbed.api.expect('PATCH', pathOf(target), { data: { LEVEL: 'debug' } });
  const { start, appliedAt } = await testbed.time([target], edit);
  return (appliedAt - start) / 1000;
}

async function trial(testbed: Testbed, timeoutSeconds: number) {
  const { api, forge } = testbed;
  const reconciler = await startGitmada(testbed);
  await reconciler.commit(coveredFile('1'));
  await deliver(testbed, reconciler);
  const usual = {
    usualChange: await change(testbed, reconciler, 'team-0'),
    usualDrift: await drift(testbed, 'team-0'),
  };
  await reconciler.settled();

  const webhook = await startWebhook();
  try {
    webhook.mode = 'hang';
    const hook = configMapWebhook(NAMESPACE, webhook.clientConfig, timeoutSeconds);
    await api.expect('POST', collectionOf(hook), hook);
    // Lets the API server load the webhook, and the agent's pause between two reports end.
    await delay(11_000);
    const reports: { at: number; isError: Promise<boolean> }[] = [];
    forge.pushes.on('push', (ref) => {
      if (ref !== statusRef('bench')) return;
      const search = run('git', ['-C', forge.path, 'grep', '-qE', 'ApplyFailed|Unanswered', ref]);
      reports.push({ at: forge.pushedAt.get(ref), isError: search.then(() => true).catch(() => false) });
    });

    const sameCommit = await change(testbed, reconciler, 'team-1', coveredFile('2'));
    const since = forge.pushedAt.get(reconciler.appliesFrom);
    const hangingDrift = await drift(testbed, 'team-1');
    await delay(since + WATCHED_MS - performance.now());
    const pushes = reports.length;
    const errors = await Promise.all(reports.map(({ isError }) => isError));
    if (!errors.includes(true)) throw new Error('No error was reported.');
    const firstError = (reports[errors.indexOf(true)].at - since) / 1000;
    const laterCommit = await change(testbed, reconciler, 'team-2');

    await api.expect('DELETE', `${collectionOf(hook)}/${hook.metadata.name}`);
    webhook.stop();
    await reconciler.settled();
    await testbed.verify();
    return { ...usual, sameCommit, laterCommit, hangingDrift, firstError, pushes };
  } finally {
    webhook.stop();
  }
}

export async function measure(setting: Setting): Promise<Row[]> {
  const timeouts = [10, 30];
  const trials = timeouts.map((seconds) => [`${seconds} s`, (testbed: Testbed) => trial(testbed, seconds)]);
  const series = await runTrials<Awaited<ReturnType<typeof trial>>>(setting, Object.fromEntries(trials));
  return timeouts.flatMap((seconds): Row[] => {
    const of = (field, name = 'gitmada', unit: 's' | '' = 's') => ({ ...series(`${seconds} s`, field, unit), name });
    const beside = (work: string, field, usualField): Row[] => {
      const [ours, usual] = [of(field), of(usualField, 'usual')];
      const extra = { ...ours, values: ours.values.map((value, index) => value - usual.values[index]) };
      return [
        { work, ours, peer: usual },
        { work: 'Longer than usual by', ours: extra, atMost: EXTRA_SECONDS },
      ];
    };
    return [
      ...beside(`${OBJECTS} writes hang for ${seconds} s: a change in the same commit`, 'sameCommit', 'usualChange'),
      ...beside('A change in a later commit', 'laterCommit', 'usualChange'),
      ...beside('Drift repaired', 'hangingDrift', 'usualDrift'),
      { work: 'First error on the status branch', ours: of('firstError'), atMost: FIRST_ERROR_SECONDS },
      { work: `Reports pushed in ${WATCHED_MS / 1000} s`, ours: of('pushes', 'gitmada', '') },
    ];
  });
}
