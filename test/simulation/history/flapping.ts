import { Random } from '../runtime/random.js';
import type { History, Step } from './history.js';

/** In some histories a Deployment flaps for ten minutes, with nothing else going on. Drawn from a stream of its own. */
export function flappingFor({ seed, setup, apps }: Omit<History, 'steps'>): Step[] {
  const random = new Random(seed, 'flapping');
  const deployments = apps.filter(({ kind }) => kind === 'Deployment');
  if (deployments.length === 0 || !random.chance(0.08)) return [];
  const { name: app, on = setup.clusters } = random.pick(deployments);
  return [
    {
      after: 130,
      do: 'flap',
      cluster: random.pick(on),
      app,
      every: random.pick([7, 15, 50]),
      seconds: 600,
      crashes: random.chance(0.5),
    },
    { after: 600, do: 'fix' },
  ];
}
