import { describeResource } from '../../api/kubernetes/identity.js';
import { dataOf } from '../../api/kubernetes/restart-on-change.js';
import { type ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { WorkFile } from '../../api/protocol/work.js';
import { groupBy } from '../../base/collections.js';
import { canonicalJson } from '../../base/json.js';
import type { Decision } from '../../decide/decide.js';
import { followersOf, isConfiguration } from '../../decide/model/restarts.js';
import type { BindingPair } from './comparison.js';
import type { PlanItem } from './types.js';

/** The workloads whose pods roll for gitmada.io/restart-on-change, now or once the change is no longer held. */
export function restartsOf(pairs: readonly BindingPair[], before: Ledger, decision: Decision): PlanItem[] {
  const changed = pairs.filter(({ resource }) => isConfiguration(resource));
  const resources = new Map(changed.map(({ key, resource }) => [key, resource]));
  const byUse = (ledger: Ledger): Map<string, ReturnType<typeof followersOf>> =>
    groupBy(followersOf(resources, ledger), ({ key, trigger }) => `${key} ${trigger}`);
  const earlier = byUse(before);
  return [...byUse(decision.ledger)].flatMap(([use, followers]) => {
    const [first] = followers;
    const pair = changed.find(({ key }) => key === first?.trigger);
    if (!first || !pair) return [];
    // Pods do not roll for the change that adds the annotation.
    const clusters = [followers, earlier.get(use) ?? []]
      .map((list) => clustersOf(list.map(({ group }) => group)))
      .reduce((a, b) => a.intersect(b), withNewData(pair, decision));
    // A plan has no key, so it cannot tell new values from the same ones encrypted again.
    const proviso = pair.resource.kind === 'Secret' ? ', unless it is only encrypted again' : '';
    const message = `The pods roll, because ${describeResource(pair.resource)} changes${proviso}`;
    return clusters.size > 0
      ? [{ resource: first.binding.resource, clusters: clusters.names, reason: 'Restarts', message }]
      : [];
  });
}

function withNewData({ key, before, after }: BindingPair, { placements }: Decision): ClusterSet {
  const textOf = ({ work: { manifest } }: WorkFile): string => canonicalJson(dataOf(manifest, manifest));
  const wanted = [...after.released, ...(placements.get(key)?.rendered ?? [])];
  return clustersOf(
    before.released.flatMap((old) =>
      wanted
        .filter(({ work }) => work !== undefined && work.id !== old.work.id && textOf(work) !== textOf(old.work))
        .map(({ clusters }) => ({ clusters: clusters.intersect(old.clusters) })),
    ),
  );
}
