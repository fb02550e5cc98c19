import { Random } from '../runtime/random.js';
import type { App, History, Step } from './history.js';

/** Sync waves hold only within one folder or Chart, so an app in a wave cannot become a Chart of its own. */
const mayGenerate = ({ kind, tuned, dropsFields, restarts, wave }: App) =>
  ['ConfigMap', 'Deployment', 'Job'].includes(kind) && !tuned && !dropsFields && !restarts && wave === undefined;

/**
 * Turns one app into a Chart with generated values, in one history in eight. The choices have a stream of their own, so
 * that the rest of each seed's history stays the same.
 */
export function withGeneratedValues(history: History): History {
  const { seed, setup, apps } = history;
  const random = new Random(seed, 'generated values');
  const candidates = apps.filter(mayGenerate);
  if (!random.chance(1 / 8) || setup.keyless || candidates.length === 0) return history;
  const chosen = random.pick(candidates);
  // Random steps seldom lose the ledger while a cluster has the Chart.
  const loss: Step[] = chosen.kind !== 'Job' && random.chance(0.3) ? [{ after: 200, do: 'lose-ledger' }] : [];
  return {
    ...history,
    steps: [...loss, ...history.steps],
    apps: apps.map((app) => (app === chosen ? { ...app, generates: true } : app)),
  };
}
