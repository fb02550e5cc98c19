// A Chart and a workload's pod are placed by no policy, so `explain` takes the resource that says most about them.
import { type ResourceKey, describeResource, keyOf } from '../../api/kubernetes/identity.js';
import { didYouMean } from '../../base/suggest.js';
import { unreportedKind } from '../../status/get/unreported/kinds.js';
import { podOwners } from '../../status/get/unreported/workloads.js';
import { chartParts } from '../../status/objects/chart-parts.js';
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
  const charts = chartParts(live.source, live.fleet.ledger);
  const found = onlyOne(
    `Chart "${name}"`,
    charts.filter((each) => each.name === name),
    namespace,
  );
  const first = found?.resources[0];
  if (!found || first === undefined) {
    const where = namespace === undefined ? '' : ` in the namespace ${namespace}`;
    throw new Error(
      `Chart "${name}" not found${where}.${didYouMean(
        name,
        charts.map((each) => each.name),
      )}`,
    );
  }
  const states = new ClusterStates(live, now);
  const [worst] = worstFirst(found.bindings.flatMap((binding) => states.ofPart(binding)));
  return {
    key: worst?.resource ? keyOf(worst.resource) : first,
    note: `Each resource of a Chart is placed by itself, and this is the one in the worst state. For the problems of all of them, run "gitmada status chart/${name} -n ${found.namespace}".`,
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
