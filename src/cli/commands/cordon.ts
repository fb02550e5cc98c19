import { changeTaints } from '../../admin/taints.js';
import { TAINTS } from '../../api/source/failover.js';
import { say, terminal } from '../output.js';

export interface CordonFlags {
  readonly dir: string;
}

export async function cordon(name: string, { dir }: CordonFlags): Promise<void> {
  const edited = await retaint(name, dir, { add: [TAINTS.cordoned] });
  say(edited ? `Once this is merged, nothing new is placed on ${name}.` : `${name} is already cordoned.`);
}

export async function drain(name: string, { dir }: CordonFlags): Promise<void> {
  const edited = await retaint(name, dir, { add: [TAINTS.cordoned, TAINTS.draining] });
  say(
    edited
      ? `Once this is merged, divided workloads and Jobs leave ${name}. Copies that no other cluster would take over stay.`
      : `${name} is already being drained.`,
  );
}

export async function uncordon(name: string, { dir }: CordonFlags): Promise<void> {
  const edited = await retaint(name, dir, { remove: [TAINTS.cordoned, TAINTS.draining] });
  say(edited ? `Once this is merged, ${name} takes workloads again.` : `${name} is not cordoned.`);
}

async function retaint(...edit: Parameters<typeof changeTaints>): Promise<boolean> {
  const file = await changeTaints(...edit);
  if (file !== undefined) terminal.wrote(file);
  return file !== undefined;
}
