// Client-side `kubectl apply` is the oracle. Twins of each kind get the same random manifest edits and hand edits.
// Whenever kubectl takes a manifest, the agent must take it too, with the same result.
import pMap from 'p-map';
import { expect, it } from 'vitest';
import { sameJson } from '../../src/base/json.js';
import { Random } from '../simulation/runtime/random.js';
import { until, useCluster, work } from './agent-rig.js';
import { DEFINITIONS, KINDS, type Kind } from './differential/kinds.js';
import { Twins } from './differential/twins.js';

const SEED = Number(process.env.DIFFERENTIAL_SEED ?? 1);
const STEPS = Number(process.env.DIFFERENTIAL_STEPS ?? 10);
const ONLY = process.env.DIFFERENTIAL_KINDS?.split(',');
const rig = useCluster();

it(`converges wherever kubectl apply does, with seed ${SEED}`, { timeout: 60_000 + STEPS * 20_000 }, async () => {
  const r = rig('differential');
  /** Returns kubectl's errors, which name each object that it could not apply. */
  const kubectlApply = (items: object[]) =>
    r.member
      .kubectl(['apply', '--validate=false', '-f', '-'], items.map((item) => JSON.stringify(item)).join('\n'))
      .then(
        () => '',
        (error) => error.message.replace(/^Warning:.*$/gm, ''),
      );
  // Without nodes, a DaemonSet starts no pods.
  await r.member.setNodes({ count: 0 });
  expect(await kubectlApply([r.namespace(), ...DEFINITIONS])).toBe('');
  const served = await until(async () => {
    const { types } = await r.kube.discover();
    expect(types.map(({ kind }) => kind)).toEqual(expect.arrayContaining(['Widget', 'Gadget']));
    return KINDS.filter((each) =>
      types.some(({ apiVersion, kind }) => apiVersion === each.apiVersion && kind === each.kind),
    );
  });
  expect(served.length).toBeGreaterThanOrEqual(15);

  const made = new Map<Kind, number>();
  const newTwins = (kind: Kind) => {
    made.set(kind, (made.get(kind) ?? 0) + 1);
    const name = `t${KINDS.indexOf(kind)}x${made.get(kind)}x`;
    return new Twins(kind, name, r, new Random(SEED, name));
  };
  // Kinds with more slots get more twins.
  let all = served
    .filter(({ kind }) => ONLY?.includes(kind) ?? true)
    .flatMap((kind) => Array.from({ length: Math.ceil(kind.slots.length / 5) }, () => newTwins(kind)));
  const applied = new Set<Twins>();
  const counts = { compared: 0, refusedByKubectl: 0, takenOnlyByAgent: 0 };

  for (let step = 0; step < STEPS; step++) {
    await pMap(all, (twins) => applied.has(twins) && twins.edit(), { concurrency: 8 });
    const toAdopt = all.filter((twins) => !applied.has(twins) && twins.isAdopted);
    const managed = all.filter((twins) => !toAdopt.includes(twins));
    await r.publish(managed.map((twins) => work(twins.manifestOf('agent'), { conflictResolution: 'Overwrite' })));
    const [refusals, failures] = await Promise.all([
      kubectlApply([
        ...all.map((twins) => twins.manifestOf('kubectl')),
        ...toAdopt.map((twins) => twins.manifestOf('agent')),
      ]),
      r.once(),
    ]);

    const ended = await pMap(
      all,
      async (twins) => {
        applied.add(twins);
        const failure = failures.find((each) => each.includes(twins.nameOf('agent')));
        if (refusals.includes(twins.nameOf('kubectl'))) {
          counts.refusedByKubectl++;
          if (!failure) counts.takenOnlyByAgent++;
          return true;
        }
        counts.compared++;
        const story = `${twins.kind.kind} ${twins.name}\n${twins.history.join('\n')}\n`;
        const { agent, kubectl } = await twins.comparable();
        expect.soft(failure, story).toBeUndefined();
        if (!failure && !twins.isUntraceable) expect.soft(agent, story).toEqual(kubectl);
        return failure !== undefined || !sameJson(agent, kubectl);
      },
      { concurrency: 8 },
    );
    all = all.map((twins, index) => (ended[index] ? newTwins(twins.kind) : twins));
  }

  // What has converged stays quiet.
  const settled = all.filter((twins) => applied.has(twins)).map((twins) => twins.nameOf('agent'));
  const writes = await r.recordWrites();
  await r.once();
  const written = (await writes()).map(({ objectRef }) => objectRef?.name);
  expect(written.filter((name) => settled.includes(name!))).toEqual([]);
  if (process.env.DIFFERENTIAL_SEED) console.log(counts);
  expect(counts.compared).toBeGreaterThan(10 * counts.refusedByKubectl);
});
