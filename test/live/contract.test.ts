// Runs the simulation model's contract cases on a real control plane, and compares the two on random writes.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { connect } from '../../src/kube/client.js';
import { objectPath } from '../../src/kube/wire.js';
import { systemClock } from '../../src/runtime/clock.js';
import { clusterContract, openScene } from '../contract/cluster-contract.js';
import { modelSubject } from '../contract/model-subject.js';
import { WIDGET_GROUP, player, randomHistories } from '../contract/random-writes.js';
import { type Subject, typeOf, widgetDefinition } from '../contract/subject.js';
import { leaseMember } from '../support/control-planes/lease.js';

const SEED = Number(process.env.CONTRACT_SEED ?? 1);
/** Controllers batch their work for a second. */
const REST_MS = 2000;

const dir = mkdtempSync(join(tmpdir(), 'gitmada-contract-'));
let member, kube;
let real: Subject;

beforeAll(async () => {
  member = await leaseMember('contract', dir);
  kube = await connect({ kubeconfig: member.agentKubeconfig, clock: systemClock });
  real = {
    kube,
    until: (check) => vi.waitFor(check, { timeout: 90_000, interval: 200 }),
    rest: () => delay(REST_MS),
    finishPod: ({ metadata }, outcome) => member.kubelet.finish(metadata.namespace, metadata.name, outcome),
    podEvents: (namespace) =>
      member.kubelet.journal().flatMap((entry) => (entry.namespace === namespace ? entry.event : [])),
    deleteByDefault: (address) => member.request('DELETE', objectPath(address)),
    compact: () => undefined,
  };
});
afterAll(async () => {
  kube?.close();
  await member?.stop();
  rmSync(dir, { recursive: true, force: true });
});

clusterContract(() => real);

test.concurrent(`the model answers random writes as the real server does, with seed ${SEED}`, async () => {
  const scenes = await Promise.all([real, modelSubject()].map((subject) => openScene(subject, 'random')));
  for (const scene of scenes) {
    await scene.create(widgetDefinition(WIDGET_GROUP));
    await scene.subject.until(() => scene.list({ type: typeOf({ apiVersion: `${WIDGET_GROUP}/v1`, kind: 'Widget' }) }));
  }
  const answers = new Set();
  const compare = async ({ object, writes }) => {
    const [onReal, onModel] = scenes.map((scene) => player(scene, object));
    for (const [step, write] of writes.entries()) {
      const expected = await onReal(write);
      expect(await onModel(write), `${object.kind} after ${JSON.stringify(writes.slice(0, step + 1))}`).toEqual(
        expected,
      );
      answers.add(expected.answer);
    }
  };
  const results = await Promise.allSettled(randomHistories(SEED, 10, 20).map(compare));
  for (const result of results) if (result.status === 'rejected') throw result.reason;
  expect([...answers].sort()).toEqual(['404 NotFound', '409 AlreadyExists', '409 Conflict', '422 Invalid', 'ok']);
});
