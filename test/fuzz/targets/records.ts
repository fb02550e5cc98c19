import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { AcceptedStamp, reasonToRefuse } from '../../../src/agent/acceptance.js';
import { Inventory } from '../../../src/agent/inventory.js';
import { Records } from '../../../src/agent/records.js';
import { canonicalJson } from '../../../src/base/json.js';
import { applyEdits, editsOf, mutateText } from '../harness/mutate.js';
import type { Target } from '../harness/target.js';

/** The agent's in-cluster records, backed by one ConfigMap whose data each write replaces. */
function recordsOver(configMap) {
  const kube = {
    list: () => [{ items: [configMap] }],
    patch: async (_, { data }) => Object.assign(configMap, { data }),
  };
  return new Records(kube as any, 'gitmada-system');
}

function record(name: string, load: (records: Records) => Promise<unknown>, use: Target['use']): Target {
  return {
    corpus() {
      const stored = JSON.parse(readFileSync(new URL('../../state/format-1/records.json', import.meta.url), 'utf8'));
      return JSON.parse(stored.find(({ metadata }) => metadata.name === name).data.json);
    },
    mutate: (random, value) => ({
      format: random.oneIn(10) ? mutateText(random, '1') : '1',
      json: random.oneIn(4)
        ? mutateText(random, canonicalJson(value))
        : canonicalJson(applyEdits(value, editsOf(random, value))),
    }),
    // A ConfigMap holds 1 MiB.
    extremes: {
      '500,000 levels': () => ({ format: '1', json: '['.repeat(5e5) + ']'.repeat(5e5) }),
      '300,000 wrong items': () => ({ format: '1', json: `{"a":{"formerUids":[${'0,'.repeat(3e5)}0]}}` }),
    },
    errors: [Error],
    async read(data) {
      const records = recordsOver({ metadata: { name, resourceVersion: '1' }, data });
      return { records, loaded: await load(records) };
    },
    use,
  };
}

const entriesOf = (inventory: Inventory) =>
  canonicalJson(
    inventory
      .keys()
      .sort()
      .map((key) => [key, inventory.get(key)]),
  );

const inventory = record('gitmada-inventory-0', Inventory.load, async ({ records, loaded }) => {
  for (const key of loaded.keys()) loaded.update(key, { dropped: '9.9' });
  await loaded.flush();
  assert.equal(entriesOf(await Inventory.load(records)), entriesOf(loaded));
});

const accepted = record('gitmada-accepted', AcceptedStamp.load, async ({ records, loaded }) => {
  const { stamp } = loaded;
  assert.equal(reasonToRefuse({ ...stamp, sequence: stamp.sequence - 1 }, stamp, stamp)?.reason, 'Stale');
  await loaded.advance(stamp, 'another proof');
  assert.deepEqual((await AcceptedStamp.load(records)).stamp, stamp);
});

export const recordTargets = { inventory, 'accepted-record': accepted };
