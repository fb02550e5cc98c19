import { Random } from '../runtime/random.js';
import type { History, Step } from './history.js';

/**
 * The opening of one history in five: a webhook begins to hang on one of its apps, and the apps are then edited, drift,
 * and are removed. These steps come first, because the delay elsewhere can be judged only before any other fault.
 */
export function hangingOpening({ seed, setup, apps }: Omit<History, 'steps'>): Step[] {
  const random = new Random(seed, 'hanging');
  if (!random.chance(0.2)) return [];
  const [cluster] = setup.clusters;
  const { name, kind, namespace = 'default' } = random.pick(apps);
  const hang: Step = {
    after: 200,
    do: 'admission',
    cluster,
    how: random.pick(['hang', 'hang', 'hang-and-allow'] as const),
    covers: [kind],
    namespace: kind === 'Namespace' ? undefined : namespace,
    hangSeconds: random.pick([10, 30, 120]),
    seconds: random.pick([200, 400, 800]),
  };
  const edits = apps.slice(0, 4).map((app): Step => ({ after: 0, do: 'edit', app: app.name }));
  const later: Step[] = [
    { after: 130, do: 'drift', cluster, app: random.pick(apps).name },
    { after: 70, do: 'revert' },
    { after: 70, do: 'remove', apps: [name], approved: true },
  ];
  return [hang, ...edits, ...later.filter(() => random.chance(0.5))];
}
