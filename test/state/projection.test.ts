import fc from 'fast-check';
import { expect, it } from 'vitest';
import { SweptCache } from '../../src/base/collections.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { writeLedger } from '../../src/state/ledger-branch.js';
import { projectLedger } from '../../src/state/projection.js';
import { writeWorkTree } from '../../src/state/work-branch.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { cluster, clusterPolicy, configMap, on } from '../support/manifests.js';

const CLUSTERS = ['a', 'b', 'c'];
const resource = fc.option(fc.tuple(fc.constantFrom('1', '2'), fc.subarray(CLUSTERS, { minLength: 1 })));
const edit = fc.record({ index: fc.nat(3), resource, isStoreEmptied: fc.boolean() });

it("gives each cluster its own Works' tree from a warm memo, also once the store has dropped them", () =>
  fc.assert(
    fc.asyncProperty(fc.array(edit, { minLength: 6, maxLength: 10 }), async (edits) => {
      const [fleet, store, memo, objects] = [new InMemoryFleet(), new ObjectStore(), new SweptCache(), new Map()];
      for (const { index, resource, isStoreEmptied } of edits) {
        const map = resource && configMap(`c${index}`, { key: resource[0] }, { namespace: `n${index % 2}` });
        objects.set(index, resource ? [map, clusterPolicy(`p${index}`, [map], on(...resource[1]))] : []);
        await fleet.commit(
          CLUSTERS.map((name) => cluster(name)),
          [...objects.values()],
        );
        const ledger = { ...fleet.ledger, source: undefined };
        if (isStoreEmptied) store.retain([]);
        writeLedger(store, ledger, { now: 0 });
        for (const [name, tree] of projectLedger(store, ledger, memo)) {
          const groups = [...ledger.bindings.values()].flatMap(({ released }) => released);
          const works = groups.filter(({ clusters }) => clusters.has(name)).map(({ work }) => work);
          const { heartbeatSeconds } = ledger.members.get(name);
          expect(tree).toBe(writeWorkTree(new ObjectStore(), { heartbeatSeconds }, works));
          expect(store.hasWholeTree(tree)).toBe(true);
        }
      }
    }),
    { seed: 1, numRuns: 15 },
  ));
