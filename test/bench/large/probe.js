// Loaded into the agent under measurement.
import { writeFileSync } from 'node:fs';

process.on('exit', () => writeFileSync(process.env.PEAK_FILE, String(process.resourceUsage().maxRSS * 1024)));

// The agent's resync timer fires every ten minutes, which is too long to wait for.
process.on('SIGUSR2', async () => {
  for (const task of (await import('node-cron')).getTasks().values()) await task.execute();
  console.log('Resync requested');
});
