import { type UnjoinFlags, removeCluster } from '../../admin/joining/unjoin.js';
import { say, terminal } from '../output.js';

export async function unjoin(name: string, flags: UnjoinFlags): Promise<void> {
  const { keepWorkloads, forget } = flags;
  const { usesGateway } = await removeCluster(name, flags, terminal);
  if (forget)
    say(`Once this is merged, the hub forgets ${name} at once. Nothing is deleted there: stop its agent yourself.`);
  else if (keepWorkloads) say(`Once this is merged, the agent of ${name} leaves its objects running, unmanaged.`);
  else
    say(
      `Once this is merged, the agent of ${name} deletes everything that gitmada put there, Namespaces and volumes included.`,
    );
  const state = usesGateway ? 'its folder on the branch gitmada/state' : `the branch gitmada/work/${name}`;
  if (!forget) say(`Keep the agent running until ${state} is gone.`);
}
