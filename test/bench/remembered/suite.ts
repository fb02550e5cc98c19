import { RememberedRuns } from '../../../src/api/ledger/remembered-runs.js';
import { digest } from '../../../src/base/json.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { openRemote } from '../../../src/git/open.js';
import { listFiles } from '../../../src/git/trees.js';
import { readLedger, writeLedger } from '../../../src/state/ledger-branch.js';
import { LEDGER_REF } from '../../../src/state/refs.js';
import { cluster, configMap, policy, yamlOf } from '../../support/manifests.js';
import { Rig, secondsOf, timeGitmada } from '../fleet/rig.js';
import { type Row, type Setting, seriesOf } from '../results.js';

const sourceAt = (edit: number): [string, string][] => [
  ['all.yaml', yamlOf(cluster('a'), policy('all'), configMap('app', { edit: String(edit) }))],
];

/** Runs of one pod, spread over 200 clusters. */
const pastRun = (n: number) => {
  const shares = [{ clusters: [`edge-${n % 200}`], ordinal: 0, completions: 1, succeeded: 1, state: 'Complete' }];
  return [digest(n), { removedAt: Date.now() - n * 60_000, result: { outcome: 'Complete', shares } }];
};

/** A ledger on a real git server that remembers 100,000 runs, against one that remembers 200. */
export async function measure({ runs, scale, dir, progress }: Setting): Promise<Row[]> {
  const rig = await Rig.start(dir, sourceAt(0));
  let edit = 0;
  const costsAt = async (count: number) => {
    const name = `${count} runs`;
    progress(name);
    const repository = await rig.repository();
    const [remote, store] = [openRemote(repository.url), new ObjectStore()];
    const hub = () => timeGitmada(['hub', '--repo', repository.url, '--once']);
    const fetchLedger = async () => {
      const commit = (await remote.listRefs([LEDGER_REF])).get(LEDGER_REF);
      await remote.fetch(store, { wants: [commit], haves: [] });
      return { commit, ledger: readLedger(store, commit) };
    };
    const remember = async ({ commit, ledger }, added) => {
      const remembered = (ledger.remembered ?? RememberedRuns.NONE).with(added);
      const next = { ...ledger, remembered, sequence: ledger.sequence + 1 };
      const to = writeLedger(store, next, { previous: commit, now: Date.now() });
      const results = await remote.push(store, { updates: [{ ref: LEDGER_REF, from: commit, to }] });
      if (!results.get(LEDGER_REF)?.ok) throw new Error('The ledger was refused.');
      return { commit: to, ledger: next };
    };
    await hub();
    await remember(
      await fetchLedger(),
      Array.from({ length: count }, (_, n) => pastRun(n)),
    );
    const results = [];
    for (let run = 0; run < runs; run++) {
      await rig.commit(sourceAt(++edit));
      await rig.push(repository);
      const cold = await hub();
      // The first write after a read hashes every file, and a running hub does that once.
      const warm = await remember(await fetchLedger(), [pastRun(count + 2 * run)]);
      results.push({ ...cold, oneMore: await secondsOf(() => remember(warm, [pastRun(count + 2 * run + 1)])) });
    }
    const { commit, ledger } = await fetchLedger();
    if (ledger.remembered.entries().length !== count + 2 * runs) throw new Error('The hub has forgotten runs.');
    const files = listFiles(store, store.readCommit(commit).tree).filter(({ path }) => path.startsWith('remembered'));
    const bytes = files.reduce((total, { oid }) => total + store.readBlob(oid).length, 0);
    return {
      'hub --once, for a commit': seriesOf(name, 's', results, ({ seconds }) => seconds),
      'Its memory': seriesOf(name, 'MB', results, ({ megabytes }) => megabytes),
      'Record one more run and push': seriesOf(name, 's', results, ({ oneMore }) => oneMore),
      'Stored for each run': seriesOf(name, 'B', [bytes / count], (each) => each),
    };
  };
  try {
    const [few, many] = [await costsAt(200), await costsAt(Math.round(100_000 * scale))];
    return Object.entries(many).map(([work, ours]) => ({ work, ours, peer: few[work], atMost: 2 }));
  } finally {
    await rig.server.stop();
  }
}
