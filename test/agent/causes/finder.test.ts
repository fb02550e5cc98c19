import { pino } from 'pino';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { CauseFinder } from '../../../src/agent/causes/finder.js';
import { clock } from '../timer-clock.js';
import { NOW, Objects, condition, crashing, ended, event, pod, readyPod, refTo, waiting, workload } from './rig.js';

beforeEach(() => void vi.useFakeTimers({ now: NOW }));
afterEach(() => void vi.useRealTimers());

const pass = (seconds: number) => vi.advanceTimersByTimeAsync(seconds * 1000);
const HEALTHY = { health: 'Healthy', status: { readyReplicas: 1 } };
const DOWN = { health: 'Unhealthy', reason: 'NoPodReady', message: 'No pod is ready.' };
const exits = (code: number) => `Unhealthy CrashLoopBackOff Container app keeps crashing with exit code ${code}.`;
const noImage = (error: string) => pod({ state: waiting('ErrImagePull', error) });

/** A running finder. `texts` has each report on the first workload that would need a push. */
function start(objects: any[], shown?: object) {
  const kube = new Objects(objects);
  const workloads = objects.filter(({ spec }) => spec?.selector);
  const finder = new CauseFinder(kube, { clock, logger: pino({ level: 'silent' }) });
  const texts: string[] = [];
  const note = () => {
    const { health, reason, message } = finder.works.get('web');
    const text = [health, reason, message].join(' ').trim();
    if (texts.at(-1) !== text) texts.push(text);
  };
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  finder.restore(new Map(shown && [['web', { work: 'v1', applied: true, ...shown }]]) as any);
  void finder.run(stop.signal, note);
  return {
    kube,
    finder,
    texts,
    setPods: (...pods: any[]) => (kube.all = [...workloads, ...pods]),
    show(live: object) {
      const byName = (valueOf) => new Map<string, any>(workloads.map((each) => [each.metadata.name, valueOf(each)]));
      finder.observe({ works: byName(() => ({ work: 'v1', applied: true, ...live })), workloads: byName(refTo) });
      note();
    },
  };
}

test('a healthy workload costs no request, and one whose pods are only starting is rolling out', async () => {
  const { kube, show, texts } = start([workload(), pod({ age: 1, state: waiting('ContainerCreating') })]);
  show(HEALTHY);
  await pass(600);
  expect(kube.requests).toEqual([]);
  kube.all[1].metadata.creationTimestamp = new Date().toISOString();
  show({ ...DOWN, work: 'v2' });
  await pass(590);
  expect(texts).toEqual(['Healthy', 'Unhealthy RollingOut Pods are being started or replaced.']);
  await pass(12);
  expect(texts.at(-1)).toContain('PodsStuck');
});

test('a crash loop is not healthy between crashes, and is once the container has outlived its last run', async () => {
  const { show, texts, finder } = start([workload(), pod({ state: crashing(1, { ran: 10 }) })]);
  for (let round = 0; round < 5; round++) {
    show(DOWN);
    await pass(40);
    show(HEALTHY);
    await pass(10);
    expect(finder.works.get('web').status).toBeUndefined();
  }
  expect(texts.slice(1)).toEqual([exits(1)]);
  await pass(16);
  expect(texts.at(-1)).toBe('Healthy');
});

test.each([
  [2, 'Unknown', 13],
  [29, 'Unknown', 54],
  [40, 'Healthy', 0],
])('one restart after %i s leaves a workload %s, for %i s', async (ran, health, seconds) => {
  const { show, finder } = start([workload(), pod({ state: { state: ended(1, { ran }), restartCount: 0 } })]);
  show(HEALTHY);
  show(DOWN);
  await pass(1);
  show(HEALTHY);
  expect(finder.works.get('web').health).toBe(health);
  await pass(seconds);
  expect(finder.works.get('web').health).toBe('Healthy');
});

test('a long wait for recovery does not count towards a failover, and a new version ends it', async () => {
  const { show, texts } = start([workload(), pod({ state: crashing(1, { ran: 120 }) })]);
  show(DOWN);
  await pass(5);
  show(HEALTHY);
  await pass(61);
  show({ ...HEALTHY, work: 'v2' });
  expect(texts.slice(1)).toEqual([exits(1), exits(1).replace('Unhealthy', 'Unknown'), 'Healthy']);
});

test('the text stays while pods are replaced and Events expire, and follows another cause within a minute', async () => {
  const backingOff = pod({ state: waiting('ImagePullBackOff') });
  const { show, setPods, texts } = start([
    workload(),
    backingOff,
    event('Failed', 'Failed to pull image "shop/web:2": not found'),
  ]);
  show(DOWN);
  await pass(100);
  for (const next of [backingOff, pod({ age: 0, state: waiting('ContainerCreating') }), noImage('not found')]) {
    setPods(next);
    await pass(30);
  }
  expect(texts.slice(1)).toEqual([expect.stringContaining('The image was not found.')]);
  setPods(pod({ state: crashing(1) }));
  await pass(30);
  expect(texts.at(-1)).toBe(exits(1));
});

test('two exit codes that take turns do not change places each time', async () => {
  const { show, setPods, texts } = start([workload()]);
  show(DOWN);
  for (let round = 0; round < 20; round++) {
    setPods(pod({ state: crashing(1 + (round % 2)) }));
    await pass(60);
  }
  expect(texts.slice(1)).toEqual([exits(1), exits(2)]);
});

describe('after a restart', () => {
  const shown = {
    health: 'Unhealthy',
    reason: 'CrashLoopBackOff',
    message: 'Container app keeps crashing with exit code 2.',
  };

  test.each([DOWN, HEALTHY])('the report stays as it was, when the workload is $health', async (live) => {
    const { show, texts } = start(
      [workload(), pod({ state: crashing(1) }), pod({ name: 'web-1', state: crashing(2) })],
      shown,
    );
    show(live);
    await pass(10);
    expect(texts).toEqual([exits(2)]);
  });

  test('a workload that has recovered meanwhile is healthy after one lookup', async () => {
    const { show, texts } = start([workload(), readyPod()], shown);
    show(HEALTHY);
    await pass(1);
    expect(texts).toEqual([exits(2), 'Healthy']);
  });

  test('a final reason keeps its cause, even when only an expired Event had the detail', async () => {
    const late = { health: 'Unhealthy', reason: 'ProgressDeadlineExceeded', message: 'No progress.' };
    const message = 'No progress. Cannot pull the image shop/web:2. The image was not found.';
    const { show, texts } = start([workload(), pod({ state: waiting('ImagePullBackOff') })], { ...late, message });
    show(late);
    await pass(100);
    expect(texts).toEqual([`Unhealthy ProgressDeadlineExceeded ${message}`]);
  });
});

test('a failed Job keeps its cause when its pods and then the Job are gone, and after a restart', async () => {
  const attempt = pod({ spec: { restartPolicy: 'Never' }, status: { phase: 'Failed' }, state: { state: ended(7) } });
  const job = workload('Job');
  const { show, kube, texts, finder } = start([job, attempt]);
  show({ health: 'Unknown', reason: 'JobRunning', share: { id: 'a', state: 'Claimed' } });
  await pass(5);
  job.status.conditions = [condition('Failed', 'True')];
  kube.all = [job];
  const failed = { health: 'Unhealthy', share: { id: 'a', state: 'Failed' } };
  show({ ...failed, reason: 'BackoffLimitExceeded', message: 'Too often.' });
  await pass(5);
  kube.requests.length = 0;
  show({ ...failed, reason: 'Terminating' });
  const gone = { ...failed, work: 'closed', reason: 'JobFailed', message: 'The Job has failed.' };
  show(gone);
  const next = start([job], finder.works.get('web'));
  next.show(gone);
  await pass(600);
  const text = 'Unhealthy BackoffLimitExceeded Too often. Container app ended with exit code 7.';
  expect([texts, next.texts]).toEqual([['Unknown JobRunning', text], [text]]);
  expect([kube.requests, next.kube.requests]).toEqual([[], []]);
});

test.each([
  ['Pod', 'list pods'],
  ['Event', 'list events'],
])('a lookup that may not read a %s names the right', async (kind, right) => {
  const { show, kube, texts } = start([workload(), pod({ state: waiting('ContainerCreating') })]);
  kube.forbidden = [kind];
  show(DOWN);
  await pass(2);
  expect(texts.at(-1)).toBe(
    `Unhealthy NoPodReady No pod is ready. To see why, allow the agent to ${right} in this namespace.`,
  );
});

test('a workload whose lookups hang is not shown as rolling out for long', async () => {
  const { show, kube, texts } = start([workload()]);
  kube.get = ((_, signal) =>
    new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)))) as any;
  show(DOWN);
  await pass(130);
  expect(texts.at(-1)).toBe('Unhealthy NoPodReady No pod is ready.');
});

test('500 unhealthy workloads all get their cause, at 20 requests a second', async () => {
  const names = Array.from({ length: 500 }, (_, index) => (index ? `app-${index}` : 'web'));
  const { show, kube, finder } = start(
    names.flatMap((name) => [workload('StatefulSet', { name }), pod({ app: name, state: crashing(1) })]),
  );
  show(DOWN);
  await pass(45);
  expect(new Set([...finder.works.values()].map(({ reason }) => reason))).toEqual(new Set(['CrashLoopBackOff']));
  expect(kube.requests.length).toBeLessThanOrEqual(200 + 45 * 20);
});
