import { expect, it } from 'vitest';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, configMap, deployment, policy } from '../../support/manifests.js';
import { planOn } from '../plan-rig.js';

const ignoring = (pointers) => ({ annotations: { 'gitmada.io/ignore-fields': pointers } });
const config = (pointers, data) => configMap('x', data, ignoring(pointers));
function web(...images: string[]) {
  const manifest = deployment('x', 1, { metadata: ignoring('/spec/template/spec/containers/*/image') });
  manifest.spec.template.spec.containers = images.map((image) => ({ name: image.split(':')[0], image }));
  return manifest;
}

it.each([
  ['an edited key', config('/data/a', { a: '1', b: '1' }), config('/data/a', { a: '2', b: '2' }), '/data/a'],
  ['a new key of an ignored map', config('/data', { a: '1' }), config('/data', { a: '1', b: '1' }), '/data'],
  ['an edited key under *', config('/data/*', { a: '1' }), config('/data/*', { a: '2', b: '1' }), '/data/a'],
  ['an edited element', web('app:1'), web('new:1', 'app:2'), '/spec/template/spec/containers/1/image'],
  ['another key', config('/data/a', { a: '1', b: '1' }), config('/data/a', { a: '1', b: '2' }), undefined],
  ['a new element', web('app:1'), web('new:1', 'app:1'), undefined],
  ['the end of the annotation', config('/data', { a: '1' }), configMap('x', { a: '2' }), undefined],
])('says whether the agent will apply %s', async (_, from, to, pointer) => {
  const fleet = new InMemoryFleet();
  const base = [cluster('a'), policy('all', [from])];
  await fleet.commit(...base, from);
  fleet.reportHealthy('a');
  const [{ lines }] = (await planOn(fleet, ...base, to)).diffs;
  expect(lines.filter((line) => line.startsWith(' #'))).toEqual(
    pointer ? [` # The cluster keeps its value of ${pointer}, because of gitmada.io/ignore-fields.`] : [],
  );
});
