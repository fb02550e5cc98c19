// A Chart and a workload's pod are placed by no policy, so `explain` takes the resource that says most about them.
import { type ResourceKey, describeResource, keyOf } from '../../api/kubernetes/identity.js';
import { chartOf } from '../../api/source/chart.js';
import { groupBy } from '../../base/collections.js';
import { didYouMean } from '../../base/suggest.js';
import { unreportedKind } from '../../status/get/unreported/kinds.js';
import { podOwners } from '../../status/get/unreported/workloads.js';
import { ClusterStates, worstFirst } from '../../status/objects/cluster-states.js';
import type { LiveFleet } from '../../status/read/read-fleet.js';
import { findResource } from './find-resource.js';

export interface Subject {
  readonly key: ResourceKey;
  /** Set if the resource is not the one that was named. */
  readonly note?: string;
}

/** The resource that `gitmada explain KIND/NAME` explains. */
export function findSubject(
  live: LiveFleet,
  word: string,
  name: string,
  namespace: string | undefined,
  now: number,
): Subject {
  try {
    return { key: findResource(live, word, name, namespace) };
  } catch (error) {
    const subject = /^charts?$/i.test(word)
      ? worstOfChart(live, name, namespace, now)
      : ownerOf(live, word, name, namespace);
    if (!subject) throw error;
    return subject;
  }
}

function worstOfChart(live: LiveFleet, name: string, namespace: string | undefined, now: number): Subject {
  const byChart = groupBy(live.source.templates.values(), ({ variants }) => chartOf(variants[0].manifest) ?? '');
  const charts = [...byChart.keys()].flatMap((chart) => {
    const [itsNamespace = '', itsName] = chart.split('/');
    return itsName === undefined ? [] : { chart, namespace: itsNamespace, name: itsName };
  });
  const found = onlyOne(
    `Chart "${name}"`,
    charts.filter((each) => each.name === name),
    namespace,
  );
  const templates = found && byChart.get(found.chart);
  if (!found || !templates?.[0]) {
    const where = namespace === undefined ? '' : ` in the namespace ${namespace}`;
    throw new Error(
      `Chart "${name}" not found${where}.${didYouMean(
        name,
        charts.map((each) => each.name),
      )}`,
    );
  }
  const states = new ClusterStates(live, now);
  const [worst] = worstFirst(templates.flatMap(({ key }) => states.ofPart(live.fleet.ledger.bindings.get(key))));
  return {
    key: worst?.resource ? keyOf(worst.resource) : templates[0].key,
    note: `Each resource of a Chart is placed by itself, and this is the one in the worst state. "gitmada get chart ${name} -n ${found.namespace} -o yaml" lists them all.`,
  };
}

function ownerOf(
  { fleet, source }: LiveFleet,
  word: string,
  name: string,
  namespace: string | undefined,
): Subject | undefined {
  const kind = unreportedKind(word, source);
  if (!kind) return undefined;
  if (kind.standIn !== 'workloads') throw new Error(`${kind.note} ${kind.instead}`);
  const nearby = [...fleet.ledger.bindings.values()].filter(
    ({ resource }) => (namespace ?? resource.namespace) === resource.namespace,
  );
  const owners = podOwners(name, nearby, source).map(({ resource }) => resource);
  const owner = onlyOne(`"${name}"`, owners, namespace);
  if (!owner) return undefined;
  return { key: keyOf(owner), note: `${kind.note} This is ${describeResource(owner)}, which seems to own it.` };
}

/** Without a namespace, that is the one in `default`, or else the only one. */
function onlyOne<Item extends { readonly namespace?: string }>(
  subject: string,
  items: readonly Item[],
  namespace: string | undefined,
): Item | undefined {
  const found = items.find((each) => each.namespace === (namespace ?? 'default'));
  if (found || namespace !== undefined) return found;
  const choices = [...new Set(items.map((each) => `-n ${each.namespace}`))];
  if (choices.length > 1)
    throw new Error(`${subject} is in several namespaces. Try ${choices.slice(0, 10).join(' or ')}.`);
  return items[0];
}
