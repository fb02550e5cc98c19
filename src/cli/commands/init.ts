import { type InitFlags, initSource } from '../../admin/init/init.js';
import { terminal } from '../output.js';

export async function init(dir: string, flags: InitFlags): Promise<void> {
  await initSource(dir, flags, terminal);
}
