// Preloaded into each measured daemon. On SIGUSR2 it collects garbage and writes its memory use to $SOAK_SAMPLE_FILE.
import { renameSync, writeFileSync } from 'node:fs';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

// Node 20 does not take this flag from NODE_OPTIONS.
setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');

process.on('SIGUSR2', () => {
  const rss = process.memoryUsage.rss();
  // V8 reports the buffers that one collection frees only after the next collection.
  collect();
  collect();
  // Compiled code grows for as long as functions keep getting hot, and is no leak.
  const heap = getHeapSpaceStatistics()
    .filter(({ space_name }) => !/code|trusted/.test(space_name))
    .reduce((sum, { space_used_size }) => sum + space_used_size, 0);
  const sample = {
    rss,
    heap,
    buffers: process.memoryUsage().external,
    resources: process.getActiveResourcesInfo().length,
  };
  const file = process.env.SOAK_SAMPLE_FILE;
  writeFileSync(`${file}.new`, JSON.stringify(sample));
  renameSync(`${file}.new`, file);
});
