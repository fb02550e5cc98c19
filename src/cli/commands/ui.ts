import { UsageError } from '../../base/usage-error.js';
import { stopSignal } from '../../runtime/stop-signal.js';
import { FleetFeed } from '../../ui/feed.js';
import { serveDashboard } from '../../ui/server.js';
import { say } from '../output.js';
import { type WatchFlags, watcherFrom } from '../watch-flags.js';

export interface UiFlags extends WatchFlags {
  readonly address: string;
  readonly port: number;
  readonly allowHost?: readonly string[];
}

export async function ui(flags: UiFlags): Promise<void> {
  if (flags.port > 65_535) throw new UsageError('--port: the highest port is 65535.');
  const signal = stopSignal();
  const feed = new FleetFeed(await watcherFrom(flags), flags.interval, signal, (problem) => say(`warning: ${problem}`));
  const { url, loopback, close } = await serveDashboard(feed, flags);
  if (!loopback) say('warning: the page has no login, so whoever can reach this address can see the fleet.');
  process.stdout.write(`${url}\n`);
  await feed.run();
  await close();
}
