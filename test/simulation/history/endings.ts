import { Random } from '../runtime/random.js';
import type { History, Step } from './history.js';

interface EndingInputs {
  readonly app: string;
  readonly who: string;
  readonly random: Random;
}

const remove = (after: number, app: string, approved?: true): Step => ({ after, do: 'remove', apps: [app], approved });
const ambush = (after: number, who: string, call, mishap, skip = 0): Step => ({
  after,
  do: 'trap',
  who,
  call,
  skip,
  mishap,
  seconds: 200,
});

/** A few steps that belong together, and that chance alone would line up once in thousands of histories. */
const MOTIFS: ((scene: EndingInputs) => Step[])[] = [
  // An object is replaced just as it is being deleted, or made.
  ({ app, who }) => [ambush(0, who, 'delete', 'swap'), remove(0, app, true), { after: 70, do: 'mend' }],
  ({ app, who }) => [
    remove(0, app, true),
    ambush(130, who, 'write', 'swap'),
    { after: 0, do: 'add', app },
    { after: 70, do: 'mend' },
  ],
  // An agent dies while it makes an object, which has left the source by the time that it is back.
  ({ app, who, random }) => [
    remove(0, app, true),
    ambush(150, who, 'write', 'crash-after', random.between(1, 2)),
    { after: 0, do: 'add', app },
    remove(130, app, true),
  ],
  // An approval is still in the source when the same deletion comes up again.
  ({ app }) => [remove(0, app, true), { after: 130, do: 'add', app }, remove(130, app)],
  // An agent is cut off for long enough to be taken for dead, while the source moves on.
  ({ app, who }) => [
    { after: 0, do: 'partition', who, from: 'git', how: 'refuse', seconds: 800 },
    { after: 620, do: 'edit', app },
  ],
  // An agent stops dead with a commit in hand, and wakes after its Lease has passed to another.
  ({ app, who }) => [
    { after: 0, do: 'trap', who, call: 'git-read', skip: 1, mishap: 'delay-answer', seconds: 400 },
    { after: 0, do: 'edit', app },
    { after: 130, do: 'edit', app },
    { after: 200, do: 'mend' },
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

/** The steps with which a fifth of the histories end. */
export function endingFor({ seed, setup, apps }: Omit<History, 'steps'>): Step[] {
  const random = new Random(seed, 'motif');
  if (!random.chance(0.2)) return [];
  const { name: app, on = setup.clusters } = random.pick(apps);
  const cluster = random.pick(on);
  return [{ after: 70, do: 'mend' }, ...random.pick(MOTIFS)({ app, who: `${cluster}-1`, random })];
}
