import { expect, test } from 'vitest';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import { waitReasons } from '../../../src/decide/pipeline.js';
import { overviewOf } from '../../../src/status/overview/overview.js';
import { clusterSections } from '../../../src/ui/panels/cluster.js';
import { cutLists } from '../../../src/ui/panels/cut-lists.js';
import { fleetSections } from '../../../src/ui/panels/fleet.js';
import { GATE_STEPS } from '../../../src/ui/panels/next-steps.js';
import { unknownSelection } from '../../../src/ui/panels/not-found.js';
import { rolloutSections } from '../../../src/ui/panels/rollout.js';
import { snapshotOf } from '../../../src/ui/snapshot.js';
import { approval, configMap, namespace, on, policy } from '../../support/manifests.js';
import { CRASH, SHOP_CLUSTERS, WrittenFleet, crashing, removedCluster, stagedRelease } from '../fleets.js';

const overviewSections = (observation) => fleetSections(observation, overviewOf(observation));
const titles = (sections) => sections.map(({ title }) => title);

test('every list that is cut says how much is missing, and can be opened whole', () => {
  const names = (count) => Array.from({ length: count }, (_, index) => `name-${index}`);
  const line = (text) => ({
    text,
    resources: names(9),
    clusters: names(20),
    lines: names(6).map((lead) => ({ lead })),
  });
  const rows = names(15).map((name) => [{ clusters: [name, ...names(7)] }]);
  const sections = [{ title: 'Status', lines: names(11).map(line), table: { rows } }];
  expect(cutLists(sections, new Set())).toMatchObject([
    {
      moreLines: { count: 3 },
      lines: { 0: { moreResources: { count: 7 }, moreClusters: { count: 17 }, moreLines: { count: 3 } }, length: 8 },
      table: { moreRows: { count: 3 }, rows: { 0: [{ moreClusters: { count: 5 } }], length: 12 } },
    },
  ]);
  const open = new Set<string>();
  const idsOfCuts = () => [...JSON.stringify(cutLists(sections, open)).matchAll(/"id":"(\w+)"/g)].map(([, id]) => id);
  for (let depth = 0; depth < 2; depth++) for (const id of idsOfCuts()) open.add(id);
  expect(idsOfCuts()).toEqual([]);
  expect(cutLists(sections, open)).toMatchObject(sections);
});

test('every gate says how to go on', () => {
  const gates = new Set(waitReasons().map(({ gate }) => gate));
  expect([...Object.keys(GATE_STEPS), 'HeldDeletion'].sort()).toEqual([...gates].sort());
});

test('a suspension and a placement that nothing fits say how to go on and how to undo', async () => {
  const [held, lost] = [configMap('held'), configMap('lost')];
  const suspended = policy('held', [held], {}, { suspension: { dispatching: true } });
  const fleet = await WrittenFleet.of(SHOP_CLUSTERS, held, lost, suspended, policy('lost', [lost], on('mars')));
  fleet.reportAlike(['berlin', 'paris', 'austin']);
  const lines = overviewSections(await (await fleet.publish()).observe()).flatMap((each) => each.lines);
  expect(lines.map(({ reason, steps }) => [reason, steps[0].text]).sort()).toEqual([
    ['NoClusterFit', expect.stringMatching(/^Change the policy's placement.*To undo/)],
    ['SuspendDispatching', expect.stringMatching(/remove the suspension.*To undo/)],
  ]);
});

test('what an agent holds back or cannot finish deleting says how to go on', async () => {
  const fleet = await WrittenFleet.of(SHOP_CLUSTERS[0], policy('all'), configMap('held'));
  const deletion = { key: '/Secret/default/old', reason: 'Terminating', since: '2029-01-01T00:00:00Z' };
  fleet.paper.report('berlin', { about: () => ({ applied: false, reason: 'Held' }), deletions: [deletion] });
  const lines = overviewSections(await (await fleet.publish()).observe()).flatMap((each) => each.lines);
  expect(lines.map(({ state, steps }) => [state, steps[0].text])).toEqual([
    ['Stuck', expect.stringContaining('the controller of each finalizer')],
    ['Held', expect.stringContaining('until you remove gitmada.io/hold')],
  ]);
});

test('an approval that names no resource says that it covers everything that waits', async () => {
  const fleet = await WrittenFleet.of(
    SHOP_CLUSTERS[0],
    [...'abcd'].map((name) => namespace(name)),
  );
  fleet.report('berlin');
  await fleet.commit(SHOP_CLUSTERS[0]);
  const [{ steps }] = overviewSections(await (await fleet.publish()).observe())[0].lines;
  expect(steps.slice(0, 2)).toMatchObject([
    { command: 'gitmada approve' },
    { text: expect.stringContaining('also approves whatever else waits') },
  ]);
});

test('a selector that is misspelt after it has worked is named too', async () => {
  const source = (name) => [SHOP_CLUSTERS[0], configMap('prices'), policy('web', [configMap(name)])];
  const fleet = await WrittenFleet.of(source('prices'));
  fleet.report('berlin');
  await fleet.commit(source('pirces'));
  const lines = overviewSections(await (await fleet.publish()).observe()).flatMap((each) => each.lines);
  expect(lines).toMatchObject([{ reason: 'NoPolicy', steps: [{ text: expect.stringContaining('the name pirces') }] }]);
});

test('what is forecast for a removed cluster is what the hub does after the approval', async () => {
  const fleet = await removedCluster();
  const listed = async (word) =>
    clusterSections(await fleet.observe(), 'austin')
      .filter(({ title }) => title.includes(word))
      .flatMap(({ lines }) => lines.flatMap(({ resources }) => resources));
  const [deleted, kept] = [await listed('would delete'), await listed('would keep')];
  // An agent deletes or keeps an object by the last version of its Work that it saw.
  const isKept = new Map();
  const follow = () => {
    for (const work of fleet.paper.works('austin')) isKept.set(keyOfManifest(work.manifest), work.preserveOnDeletion);
    fleet.report('austin');
    fleet.paper.decide();
  };
  follow();
  await fleet.commit(fleet.source, approval('go', { clusters: ['austin'] }));
  await fleet.publish();
  expect(await listed('To be kept')).toContain('/Namespace//vault');
  for (let round = 0; round < 3 && fleet.paper.ledger.members.has('austin'); round++) follow();
  expect(fleet.paper.works('austin')).toEqual([]);
  expect(kept).toEqual([...isKept.keys()].filter((key) => isKept.get(key)));
  expect(deleted).toEqual([...isKept.keys()].filter((key) => !isKept.get(key)));
  expect([kept.length, deleted.length]).toEqual([2, 2]);
});

test('a large fleet runs the forecast for a removed cluster only when that cluster is opened', async () => {
  const maps = Array.from({ length: 200 }, (_, index) => configMap(`map-${index}`));
  const objects = [
    policy('all'),
    maps,
    configMap('ledger', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } }),
  ];
  const fleet = await WrittenFleet.of(SHOP_CLUSTERS.slice(0, 2), objects);
  fleet.reportAlike(['berlin', 'paris']);
  await fleet.commit(SHOP_CLUSTERS[0], objects);
  const observation = await (await fleet.publish()).observe();
  // A decision cannot run without the interpreter.
  const undecidable = { ...observation, interpreter: undefined };
  const looks = snapshotOf(undecidable).resources.flatMap(({ groups }) => groups.map(([look]) => look));
  expect(new Set(looks)).toEqual(new Set(['Leaving', 'Healthy']));
  expect(overviewSections(undecidable)[0].lines[0].steps[0].text).toMatch(/^Open the cluster/);
  expect(() => clusterSections(undecidable, 'paris')).toThrow(TypeError);
  expect(titles(clusterSections(observation, 'paris')).slice(1, 3)).toEqual([
    'An approval would delete 200 objects',
    'An approval would keep 1 object',
  ]);
});

test('a halted Rollout shows the stage, the cluster and the cause', async () => {
  const fleet = await stagedRelease(crashing(2, 2));
  expect(rolloutSections(await fleet.observe(), 'release')[0].lines[0].steps).toHaveLength(2);
  fleet.paper.now += 3_600_000;
  const [status, canary, europe] = rolloutSections(await (await fleet.publish()).observe(), 'release');
  expect(status.lines).toMatchObject([
    {
      state: 'Halted',
      steps: [{ text: expect.stringContaining('push a fix') }, { text: expect.stringContaining('revert') }],
    },
  ]);
  expect(canary.lines).toMatchObject([
    { state: 'Halted' },
    { state: 'UpdateStuck', clusters: ['berlin'], text: expect.stringContaining(CRASH) },
  ]);
  expect(europe.lines).toMatchObject([{ state: 'Queued' }, { lead: 'Not updated yet', clusters: ['paris'] }]);
});

test('a stage whose resources have no status is not called healthy', async () => {
  const [, canary] = rolloutSections(await (await stagedRelease({ reason: 'NoStatus' })).observe(), 'release');
  expect(canary.lines.slice(1)).toEqual([{ state: 'NoStatus', clusters: ['berlin'] }]);
});

test('clusters that wait for a healthy Rollout need no attention, and unknown names get a suggestion', async () => {
  const observation = await (await stagedRelease()).observe();
  const sections = overviewSections(observation);
  expect(titles(sections)).toEqual(['Needs attention', 'Rollouts', 'In progress']);
  expect(sections[0].lines).toEqual([{ text: 'Nothing needs attention.' }]);

  const linesFor = (selection) => unknownSelection(observation, selection)?.[0].lines;
  expect(linesFor({ resource: 'apps/Deployment/default/web', cluster: 'paris' })).toBeUndefined();
  expect(linesFor({ resource: 'deployment/web' })[1].resources).toEqual(['apps/Deployment/default/web']);
  expect(linesFor({ cluster: 'pariss' })[1].to).toEqual({ cluster: 'paris' });
  expect(linesFor({ rollout: 'x' })).toEqual([{ text: expect.stringContaining('The fleet has no rollout "x".') }]);
});
