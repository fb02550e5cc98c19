import { Random } from '../runtime/random.js';
import type { History, Step } from './history.js';

/**
 * Adds a second kind of agent to one history in six, and interrupts the cluster's own agent later on. The choices have
 * a stream of their own, so that the rest of each seed's history stays the same.
 */
export function withExtraAgents({ seed, setup, steps }: Omit<History, 'apps'>): readonly Step[] {
  const random = new Random(seed, 'extra agents');
  if (!random.chance(1 / 6)) return steps;
  const cluster = setup.clusters[0];
  const after = random.pick([0, 70, 200]);
  const arrival: Step = random.chance(0.7)
    ? { after, do: 'upgrade', cluster, flaw: random.pick([undefined, undefined, 'no-git', 'read-only', 'hub-keys']) }
    : { after, do: 'misplace-agent', cluster, reason: random.pick(['OtherFleet', 'OtherCluster', 'WrongCluster']) };
  const interruption: Step = {
    after: random.pick([0, 20, 70, 200]),
    do: random.pick(['terminate', 'crash', 'freeze']),
    who: `${cluster}-1`,
    seconds: random.pick([20, 200, 400, 800]),
  };
  const first = random.between(1, steps.length);
  const second = random.between(first, steps.length);
  const interruptions = random.chance(0.75) ? [interruption] : [];
  return [...steps.slice(0, first), arrival, ...steps.slice(first, second), ...interruptions, ...steps.slice(second)];
}
