import { pino } from 'pino';
import { expect, it } from 'vitest';
import { BURST, EventRecorder, REPEAT_MS } from '../../../src/agent/report/event-recorder.js';
import { KubeError } from '../../../src/kube/errors.js';

const settle = () => new Promise((resolve) => setImmediate(resolve));

/** A recorder on a clock that moves only when told. `answer` stands for the API server. */
function setUp(answer = async () => undefined) {
  let time = 0;
  const sleepers = new Set();
  const clock = {
    now: () => time,
    elapsed: () => time,
    random: Math.random,
    sleep: (ms, signal) =>
      new Promise((wake) => {
        sleepers.add({ at: time + ms, wake });
        signal?.addEventListener('abort', wake);
      }),
  };
  const [sent, logs] = [[], []];
  const send = (verb) => (address, body, _, signal) => {
    sent.push({ verb, namespace: address.namespace, ...body });
    return answer(verb, signal);
  };
  const logger = pino({}, { write: (line) => logs.push(JSON.parse(line)) });
  const kube = { create: send('create'), patch: send('patch') };
  const pass = async (ms) => {
    await settle();
    time += ms;
    for (const sleeper of sleepers) if (sleeper.at <= time && sleepers.delete(sleeper)) sleeper.wake();
    await settle();
  };
  return { recorder: new EventRecorder({ kube, clock, logger, namespace: 'home' }), sent, logs, pass };
}

const about = (name, reason = 'Created') => ({
  reason,
  message: 'Something happened',
  subject: { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'shop', name },
});

it('makes a few Events of 10,000 objects, loses no failure among them, and then falls silent', async () => {
  const { recorder, sent, pass } = setUp();
  for (let index = 0; index < 10_000; index++) recorder.record(about(`map-${index}`));
  recorder.record(about('bad', 'ApplyFailed'));
  await pass(REPEAT_MS);
  expect(sent.slice(BURST)).toMatchObject([
    { type: 'Warning', involvedObject: { name: 'bad' } },
    { reason: 'EventsOmitted', namespace: 'home', message: expect.stringContaining(`${10_000 - BURST} Created`) },
  ]);
  await pass(100 * REPEAT_MS);
  expect(sent).toHaveLength(BURST + 2);
  recorder.record(about('later'));
  await recorder.close();
  expect(sent.at(-1).involvedObject.name).toBe('later');
});

it('counts repeats on one Event, and creates it again if it has expired', async () => {
  const { recorder, sent, pass } = setUp(async (verb) => {
    if (verb === 'patch') throw new KubeError(404, 'NotFound', 'gone');
  });
  for (let index = 0; index < 100; index++) {
    recorder.record(about('web', 'DriftRepaired'));
    await pass(1);
  }
  expect(sent).toHaveLength(1);
  await pass(REPEAT_MS);
  expect(sent.map(({ verb, count }) => `${verb} ${count}`)).toEqual(['create 1', 'patch 100', 'create 100']);
});

it('has one request in flight to a server that hangs, and gives it up at exit', async () => {
  const { recorder, sent, pass } = setUp(
    (_, signal) => new Promise((_, fail) => signal.addEventListener('abort', fail)),
  );
  for (const name of ['a', 'b', 'c']) recorder.record(about(name));
  const closed = recorder.close();
  await pass(REPEAT_MS);
  await closed;
  expect(sent).toHaveLength(1);
});

it('says once that it may not record Events', async () => {
  const { recorder, sent, logs } = setUp(() => Promise.reject(new KubeError(403, 'Forbidden', 'events is forbidden')));
  for (const name of ['a', 'b', 'c']) recorder.record(about(name));
  await recorder.close();
  expect(sent).toHaveLength(3);
  expect(logs).toMatchObject([
    { msg: expect.stringContaining('Cannot record an Event'), err: { message: 'events is forbidden' } },
  ]);
});
