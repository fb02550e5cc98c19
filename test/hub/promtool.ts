import { run } from '../../src/sandbox/process.js';
import { tool } from '../support/tools.js';

/** Throws, with promtool's output, unless promtool succeeds. */
export const promtool = async (args, input = undefined) => run(await tool('promtool'), args, { input });

/** The samples of a scrape, by their name and labels as written. */
export const samplesOf = (text) =>
  Object.fromEntries([...text.matchAll(/^(\w\S*) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]));
