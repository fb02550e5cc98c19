import { pino } from 'pino';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { CauseFinder } from '../../../src/agent/causes/finder.js';
import { CronRunLog, asCronRun } from '../../../src/agent/live/cron-runs.js';
import { clock } from '../timer-clock.js';
import { NOW, Objects, condition, crashing, ended, event, pod, readyPod, waiting, workload } from './rig.js';

beforeEach(() => void vi.useFakeTimers({ now: NOW }));
afterEach(() => void vi.useRealTimers());

const KEY = 'batch/CronJob/shop/backup';
const pass = (seconds: number) => vi.advanceTimersByTimeAsync(seconds * 1000);
const time = () => new Date().toISOString();
const TOO_OFTEN = 'LastRunFailed The last run failed. The pods failed more often than backoffLimit allows.';
const NO_IMAGE = 'Cannot pull the image shop/web:2. The image was not found.';
const exited = (code: number) =>
  pod({ spec: { restartPolicy: 'Never' }, status: { phase: 'Failed' }, state: { state: ended(code) } });
const noImage = pod({ state: waiting('ErrImagePull', 'not found') });

/** A running finder for one CronJob. `texts` has each change of its report. */
function start(shown?: object, status: any = {}) {
  const [kube, log, texts] = [new Objects([]), new CronRunLog(), [] as string[]];
  const finder = new CauseFinder(kube, { clock, logger: pino({ level: 'silent' }) });
  const note = () => {
    const { health, reason = '', message = '' } = finder.works.get(KEY);
    expect(health).toBe('Healthy');
    const text = `${reason} ${message}`.trim();
    if (text !== (texts.at(-1) ?? '')) texts.push(text);
  };
  const show = (work = 'v1') => {
    const works = new Map([[KEY, { work, applied: true, health: 'Healthy', status: { ...status } }]]) as any;
    finder.observe({ works, cronRuns: new Map([[KEY, log.of(KEY, 'cron')]]) });
    note();
  };
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  finder.restore(new Map(shown && [[KEY, shown]]) as any);
  void finder.run(stop.signal, note);
  const fire = () => {
    const name = `backup-${Math.floor(Date.now() / 60_000)}`;
    const ownerReferences = [{ kind: 'CronJob', name: 'backup', uid: 'cron' }];
    const job = workload('Job', { name, metadata: { creationTimestamp: time(), ownerReferences } });
    status.lastScheduleTime = time();
    const set = (jobStatus: object, podOfJob?: any) => {
      job.status = jobStatus;
      const metadata = { ...podOfJob?.metadata, labels: { app: name }, ownerReferences: [{ uid: name }] };
      kube.all = [job, ...(podOfJob ? [{ ...podOfJob, metadata }] : [])];
      log.note(asCronRun(job), undefined);
      show();
    };
    set({ active: 1, ready: 0 });
    return {
      name,
      set,
      end: (type: string, podOfJob?: any, reason = 'BackoffLimitExceeded') =>
        set({ conditions: [condition(type, 'True', { reason, lastTransitionTime: time() })] }, podOfJob),
      remove() {
        kube.all = [];
        log.note(undefined, asCronRun(job));
        show();
      },
    };
  };
  return { kube, finder, texts, show, fire, status };
}

test('runs that go well cost no request', async () => {
  const { kube, texts, fire } = start();
  const run = fire();
  await pass(10);
  run.set({ active: 1, ready: 1 }, readyPod());
  await pass(600);
  run.set({ ready: 0 });
  await pass(2);
  run.end('Complete');
  await pass(600);
  expect([kube.requests, texts]).toEqual([[], []]);
});

test('runs that fail alike are one report, which outlives their Jobs and a new version, until a run succeeds', async () => {
  const { texts, fire, show } = start();
  for (const attempt of [exited(7), exited(7), undefined]) {
    const run = fire();
    await pass(5);
    run.end('Failed', attempt);
    await pass(60);
    run.remove();
  }
  show('v2');
  const run = fire();
  run.set({ active: 1, ready: 0 }, pod({ state: crashing(7) }));
  await pass(60);
  expect(texts).toEqual([`${TOO_OFTEN} Container app ended with exit code 7.`]);
  run.end('Complete');
  expect(texts.at(-1)).toBe('');
});

test('a failed run that is deleted before any lookup still shows', async () => {
  const { texts, fire } = start();
  const run = fire();
  await pass(5);
  run.end('Failed');
  run.remove();
  await pass(1);
  expect(texts).toEqual([TOO_OFTEN]);
});

test('runs that get stuck and are replaced are one report, until one gets going', async () => {
  const { texts, fire } = start();
  for (let round = 0; round < 3; round++) {
    const run = fire();
    run.set({ active: 1, ready: 0 }, noImage);
    await pass(60);
    run.remove();
  }
  expect(texts).toEqual([`LastRunStuck The last run got stuck. ${NO_IMAGE}`]);
  fire().set({ active: 1, ready: 1 }, readyPod());
  await pass(90);
  expect(texts.slice(1)).toEqual(['']);
});

test('runs that get stuck until their deadline keep the cause, and do not take turns with it', async () => {
  const { texts, fire } = start();
  for (let round = 0; round < 3; round++) {
    const run = fire();
    run.set({ active: 1, ready: 0 }, noImage);
    await pass(60);
    run.end('Failed', undefined, 'DeadlineExceeded');
    await pass(60);
  }
  expect(texts.slice(1)).toEqual([
    `LastRunFailed The last run failed. The Job ran for longer than activeDeadlineSeconds. ${NO_IMAGE}`,
  ]);
});

test('a stuck run is history once a later one has succeeded', async () => {
  const { texts, fire, kube } = start();
  fire().set({ active: 1, ready: 0 }, noImage);
  await pass(60);
  const later = fire();
  await pass(5);
  later.end('Complete');
  kube.requests.length = 0;
  await pass(600);
  expect([texts.slice(1), kube.requests]).toEqual([[''], []]);
});

test('a refusal does not name the run', async () => {
  const { texts, fire, kube } = start();
  const { name } = fire();
  const refusal = `Error creating: admission webhook "a.io" denied the request: ${name}-x2k9p lacks a team`;
  kube.all.push(event('FailedCreate', refusal, { uid: name }));
  await pass(20);
  expect(texts).toEqual([expect.stringMatching(/request: backup-\* lacks a team\.$/)]);
});

test('a new agent keeps the report until the CronJob shows a success', async () => {
  const shown = { work: 'v0', applied: true, health: 'Healthy', reason: 'LastRunFailed', message: 'Too often.' };
  const { texts, show, status } = start(shown, {
    lastScheduleTime: time(),
    lastSuccessfulTime: '2029-01-01T00:00:00Z',
  });
  show();
  await pass(600);
  expect(texts).toEqual(['LastRunFailed Too often.']);
  status.lastSuccessfulTime = time();
  show();
  expect(texts.at(-1)).toBe('');
});
