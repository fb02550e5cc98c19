// Fuzzes whole sources against the schemas of every kind. The hub must be able to decide and store any accepted source.
import { parseYamlDocuments } from '../../../src/base/yaml/index.js';
import { decide } from '../../../src/decide/decide.js';
import { emptyLedger } from '../../../src/decide/ledger/empty.js';
import { loadSource } from '../../../src/fleet/loading.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { readLedger, writeLedger } from '../../../src/state/ledger-branch.js';
import { rollout, stage } from '../../decide/features/rollouts/rollout-fleet.js';
import { InMemoryFleet, sourceFiles } from '../../support/in-memory-fleet.js';
import { fleetSettings, orderedAffinities, tolerating } from '../../support/outage-fleet.js';
import { applyEdits, editsOf } from '../harness/mutate.js';
import { type Target, refuse } from '../harness/target.js';
import { BUILT, examples } from './documents.js';
import * as make from '../../support/manifests.js';

const NOW = Date.parse('2030-01-01T00:00:00Z');

async function load(objects) {
  const text = make.yamlOf(objects);
  if (BUILT.test(text)) refuse('left out');
  const { usable, diagnostics } = await loadSource(sourceFiles({ 'all.yaml': text }));
  return usable ?? refuse(diagnostics.find(({ severity }) => severity === 'error').code);
}

/** Round-trips a ledger through its stored form, parsing every Work from its text. */
function stored(ledger) {
  const store = new ObjectStore();
  const read = readLedger(store, writeLedger(store, ledger, { previous: undefined, now: 0 }));
  for (const { released } of read.bindings.values()) released.forEach(({ work }) => work.work);
  return read;
}

const source: Target = {
  corpus: () =>
    examples('').map((texts) => texts.flatMap((text) => parseYamlDocuments(text).documents.map(({ value }) => value))),
  cost: 50,
  mutate(random, sources) {
    const example = random.below(sources.length);
    return { example, edits: editsOf(random, sources[example]) };
  },
  read: ({ example, edits }, sources) => load(applyEdits(sources[example], edits)),
  use: (usable) =>
    stored(decide({ ...usable, ledger: emptyLedger('fuzz'), reports: new Map(), now: NOW, offline: true }).ledger),
};

/** Every duration and count that a source can set. Each takes effect in the second version. */
function timed(version: number, { seconds = 60, ...durations }: Record<string, any> = {}) {
  const { heartbeat = '1m', start = '1h', grace = '5m', remember = '1d', soak = '1m', window = '24h' } = durations;
  const annotations = { 'gitmada.io/heartbeat': heartbeat, 'gitmada.io/time-zone': 'Europe/Berlin' };
  const [web, moving, failing] = ['web', 'moving', 'failing'].map((name) =>
    make.deployment(name, 2, { image: `a:${version}` }),
  );
  const metadata = { annotations: { 'gitmada.io/start-within': start } };
  const batch = make.job(`batch-${version}`, { metadata, completions: 4, parallelism: 2 });
  const application = { decisionConditions: { tolerationSeconds: 0 }, gracePeriodSeconds: seconds };
  const windows = [{ schedule: '0 0 * * *', duration: window }];
  return [
    ...['a', 'b'].map((name) => make.cluster(name, { annotations })),
    ...[web, moving, failing, batch, fleetSettings({ moveGracePeriod: grace, rememberJobsFor: remember })],
    make.policy('both', [web, batch], { ...make.divided({ a: 1, b: 1 }), ...tolerating(seconds) }),
    make.policy('moving', [moving], make.on(version === 1 ? 'a' : 'b')),
    make.policy('failing', [failing], orderedAffinities('a', 'b'), { propagateDeps: true, failover: { application } }),
    rollout([stage('first', ['a'], { soak, windows }), stage('rest')], {
      resourceSelectors: [make.selectorOf(web)],
      progressDeadline: durations.deadline ?? '10m',
    }),
  ];
}

const DURATIONS = ['heartbeat', 'start', 'grace', 'remember', 'soak', 'window', 'deadline'];

/** A commit to a fleet that is running, followed through a few rounds of reports. */
const sourceChange: Target = {
  corpus: () => timed(2),
  cost: 100,
  mutate: (random, objects) => ({ edits: editsOf(random, objects) }),
  extremes: {
    ...Object.fromEntries(
      DURATIONS.map((name) => [`a ${name} of 10^30 days`, () => ({ settings: { [name]: `1${'0'.repeat(30)}d` } })]),
    ),
    'a start within 27,000 years': () => ({ settings: { start: '9999999d' } }),
    'the most seconds': () => ({ settings: { seconds: 2 ** 53 - 1 } }),
  },
  read: ({ edits = [], settings }) => load(applyEdits(timed(2, settings), edits)),
  async use(changed) {
    const first = await load(timed(1));
    const pins = ['1', '2'].map((digit) => ({ commit: digit.repeat(40), tree: digit.repeat(40) }));
    const pastSources = new Map([first, changed].map(({ source }, index) => [pins[index].tree, source]));
    const fleet = new InMemoryFleet();
    for (let round = 0; round < 8; round++) {
      const [usable, pin] = round < 5 ? [first, pins[0]] : [changed, pins[1]];
      const { ledger, reports } = fleet;
      const next = decide({ ...usable, pin, pastSources, ledger, reports, now: NOW + round * 61_000 }).ledger;
      fleet.ledger = round < 5 ? next : stored(next);
      const about = ({ manifest }) => (round >= 4 && manifest.metadata.name !== 'web' ? { health: 'Unhealthy' } : {});
      for (const name of next.members.keys()) fleet.report(name, { about });
    }
  },
};

export const sourceTargets = { source, 'source-change': sourceChange };
