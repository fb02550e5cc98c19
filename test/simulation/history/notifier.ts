import { Random } from '../runtime/random.js';
import type { History } from './history.js';

/** Some histories with a Deployment have a Notifier, whose receiver may be unreliable. Drawn from a stream of its own. */
export function withNotifier(history: History): History {
  const random = new Random(history.seed, 'notifier');
  if (!history.apps.some(({ kind }) => kind === 'Deployment') || !random.chance(0.09)) return history;
  return { ...history, setup: { ...history.setup, notifier: random.pick(['reliable', 'unreliable'] as const) } };
}
