import { basename } from 'node:path';
import { BaseSequencer } from 'vitest/node';

/** The slowest live files, slowest first. */
const LONGEST = ['package', 'jobs', 'fleet', 'agent-jobs', 'gitea', 'install', 'upgrade', 'deletions', 'tutorial'];

function rankOf({ project, moduleId }) {
  const rank = project.name === 'live' ? LONGEST.indexOf(basename(moduleId, '.test.ts')) : -1;
  return rank < 0 ? LONGEST.length : rank;
}

/** In a fresh clone Vitest knows no durations and starts the largest files first, so a short but slow file would end alone. */
export class LongestFirst extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).sort((a, b) => rankOf(a) - rankOf(b));
  }
}
