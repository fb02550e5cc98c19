import { Random } from '../runtime/random.js';
import type { Fault, History, Step } from './history.js';

const NAMESPACE = 'gitmada-system';

function outageIn(cluster: string, random: Random): Fault {
  const how = random.pick(['refuse', 'deny', 'hang', 'hang-and-allow'] as const);
  const seconds = random.pick([20, 70, 200, 400, 800]);
  if (random.chance(0.2)) return { do: 'admission', cluster, how, seconds };
  // A webhook that covers only the agent's own objects must stop nothing, even if it is never repaired.
  const covers = random.pick([['ConfigMap'], ['ConfigMap'], ['Lease'], undefined, undefined]);
  return { do: 'admission', cluster, how, covers, namespace: NAMESPACE, seconds: random.pick([seconds, undefined]) };
}

/** The steps of a history, in one history out of six with admission outages among them. */
export function withOutages({ seed, setup, steps }: Omit<History, 'apps'>): Step[] {
  const random = new Random(seed, 'admission');
  const all = [...steps];
  if (!random.chance(1 / 6)) return all;
  for (let count = random.between(1, 3); count > 0; count--)
    all.splice(random.between(0, all.length - 1), 0, { after: 0, ...outageIn(setup.clusters[0], random) });
  return all;
}
