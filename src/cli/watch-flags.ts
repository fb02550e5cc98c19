import { type OptionalRepoFlags, fleetReaderFor } from '../admin/repository.js';
import { FleetWatcher } from '../status/read/watcher.js';

export interface WatchFlags extends OptionalRepoFlags {
  readonly branch: string;
  readonly interval: number;
}

export async function watcherFrom(flags: WatchFlags): Promise<FleetWatcher> {
  return new FleetWatcher(await fleetReaderFor(flags), flags.branch);
}
