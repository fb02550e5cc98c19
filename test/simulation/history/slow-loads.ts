import { Random } from '../runtime/random.js';
import type { History, Step } from './history.js';

/** In one history out of eight, a hub takes long to load each new commit. Drawn from a stream of its own. */
export function withSlowLoads(history: History): History {
  const random = new Random(history.seed, 'slow-loads');
  if (!random.chance(1 / 8)) return history;
  const fault: Step = { after: 0, do: 'slow-loads', who: 'hub-1', seconds: random.pick([3, 40, 130, 300]) };
  return { ...history, steps: history.steps.toSpliced(random.between(0, history.steps.length >> 1), 0, fault) };
}
