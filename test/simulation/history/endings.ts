import { Random } from '../runtime/random.js';
import type { History, Step } from './history.js';

interface EndingInputs {
  readonly app: string;
  readonly who: string;
  readonly random: Random;
}

const remove = (after: number, app: string, approved?: true): Step => ({ after, do: 'remove', apps: [app], approved });
const failpoint = (after: number, who: string, call, effect, skip = 0): Step => ({
  after,
  do: 'failpoint',
  who,
  call,
  skip,
  effect,
  seconds: 200,
});

/** Scripted sequences of steps that random generation would produce only once in thousands of histories. */
const ENDINGS: ((inputs: EndingInputs) => Step[])[] = [
  // Another user replaces an object just as the agent deletes it, or (in the next sequence) creates it.
  ({ app, who }) => [failpoint(0, who, 'delete', 'swap'), remove(0, app, true), { after: 70, do: 'fix' }],
  ({ app, who }) => [
    remove(0, app, true),
    failpoint(130, who, 'write', 'swap'),
    { after: 0, do: 'add', app },
    { after: 70, do: 'fix' },
  ],
  // An agent crashes while it creates an object, and the object leaves the source before the agent restarts.
  ({ app, who, random }) => [
    remove(0, app, true),
    failpoint(150, who, 'write', 'crash-after', random.between(1, 2)),
    { after: 0, do: 'add', app },
    remove(130, app, true),
  ],
  // An approval is still in the source when the same deletion comes up again.
  ({ app }) => [remove(0, app, true), { after: 130, do: 'add', app }, remove(130, app)],
  // An agent is partitioned from git for long enough to be marked Silent, while the source changes.
  ({ app, who }) => [
    { after: 0, do: 'partition', who, from: 'git', how: 'refuse', seconds: 800 },
    { after: 620, do: 'edit', app },
  ],
  // An agent hangs while it fetches a commit, and continues after another pod has taken its Lease.
  ({ app, who }) => [
    { after: 0, do: 'failpoint', who, call: 'git-read', skip: 1, effect: 'delay-answer', seconds: 400 },
    { after: 0, do: 'edit', app },
    { after: 130, do: 'edit', app },
    { after: 200, do: 'fix' },
  ],
  // The repository is restored while a cluster is cut off, and the hub decides several times before it is back.
  ({ app, who }) => [
    { after: 0, do: 'add', app },
    { after: 130, do: 'partition', who, from: 'git', how: 'refuse', seconds: 260 },
    { after: 0, do: 'restore-repository', back: 2 },
    remove(0, app),
    { after: 70, do: 'approve', cluster: 'z' },
    { after: 70, do: 'approve', cluster: 'z' },
  ],
];

/**
 * The scripted steps that end one history in five. The stream's name is part of the seed: changing it would change the
 * history of every seed.
 */
export function endingFor({ seed, setup, apps }: Omit<History, 'steps'>): Step[] {
  const random = new Random(seed, 'motif');
  if (!random.chance(0.2)) return [];
  const { name: app, on = setup.clusters } = random.pick(apps);
  const cluster = random.pick(on);
  return [{ after: 70, do: 'fix' }, ...random.pick(ENDINGS)({ app, who: `${cluster}-1`, random })];
}
