// The child process of searchers.ts. It runs each search that it receives, and sends back the result.
import { type Search, search } from './campaign.js';
import { loadSimulation } from './loading/load.js';

const loading = loadSimulation(process.argv.slice(2));
process.on('message', async (task: Search) => process.send(await search((await loading)(task.mutant), task)));
