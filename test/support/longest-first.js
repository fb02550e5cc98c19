import { BaseSequencer } from 'vitest/node';

/** The slowest files, slowest first. The live tests start after all others have ended. */
const LONGEST = [
  ...['simulation/simulation', 'simulation/mutants', 'decide/features/charts/hooks', 'decide/properties'],
  ...['decide/features/jobs/properties', 'source/helm/charts', 'git/remote', 'secrets/plain', 'fuzz/parsers'],
  ...['live/package', 'live/jobs', 'live/fleet', 'live/agent-jobs', 'live/install', 'live/upgrade', 'live/gitea'],
  ...[
    'live/apply-differential',
    'live/deletions',
    'live/agent-apply',
    'live/policies',
    'live/tutorial',
    'live/failover',
    'live/agent-daemon',
  ],
];

function rankOf({ moduleId }) {
  const rank = LONGEST.findIndex((name) => moduleId.endsWith(`/test/${name}.test.ts`));
  return rank < 0 ? LONGEST.length : rank;
}

/** In a fresh clone Vitest knows no durations and starts the largest files first, so a short but slow file would end alone. */
export class LongestFirst extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).sort((a, b) => rankOf(a) - rankOf(b));
  }
}
