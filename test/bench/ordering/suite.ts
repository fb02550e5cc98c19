import { SweptCache } from '../../../src/base/collections.js';
import { decide } from '../../../src/decide/decide.js';
import { emptyLedger } from '../../../src/decide/ledger/empty.js';
import { DecisionCache } from '../../../src/decide/model/cache.js';
import { loadSource } from '../../../src/fleet/loading.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { writeLedger } from '../../../src/state/ledger-branch.js';
import { projectLedger } from '../../../src/state/projection.js';
import { cluster, clusterPolicy, deployment, yamlOf } from '../../support/manifests.js';
import { type Row, type Setting, seriesOf } from '../results.js';

const FOLDER_SIZE = 100;

/** The annotations of the resource with this index in its folder. */
const SHAPES = {
  none: () => undefined,
  'ten waves': (index: number) => ({ 'argocd.argoproj.io/sync-wave': String(index % 10) }),
  chains: (index: number) => (index > 0 ? { 'gitmada.io/depends-on': `deploy/app-${index - 1}` } : undefined),
};

function cpuSecondsOf(work: () => void): number {
  const start = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1e6;
}

async function costsOf(name: keyof typeof SHAPES, { runs, scale }: Setting) {
  const clusters = Array.from({ length: Math.ceil(1000 * scale) }, (_, index) => cluster(`edge-${index}`));
  const folders = Array.from({ length: Math.ceil(100 * scale) }, (_, folder) => {
    const metadata = (index: number) => ({ namespace: `team-${folder}`, annotations: SHAPES[name](index) });
    const apps = Array.from({ length: FOLDER_SIZE }, (_, index) =>
      deployment(`app-${index}`, 1, { metadata: metadata(index) }),
    );
    return [`team-${folder}/all.yaml`, yamlOf(apps)];
  });
  const files = [['fleet.yaml', yamlOf(clusters, clusterPolicy('all'))], ...folders];
  const { usable } = await loadSource(
    files.map(([path, text]) => ({ path, kind: 'file', read: () => Buffer.from(text) })),
  );

  const results = Array.from({ length: runs }, () => {
    const [store, cache, memo] = [new ObjectStore(), new DecisionCache(), new SweptCache<object>()];
    let ledger = emptyLedger('bench');
    const next = () => (ledger = decide({ ...usable, ledger, reports: new Map(), now: 0 } as any, cache).ledger);
    const first = cpuSecondsOf(() => {
      writeLedger(store, next(), { previous: undefined, now: 0 });
      projectLedger(store, ledger, memo);
    });
    const ordered = name === 'none' ? 0 : folders.length * FOLDER_SIZE;
    if ((ledger.ordering?.size ?? 0) !== ordered) throw new Error(`With ${name}, not all resources are ordered.`);
    return { first, idle: cpuSecondsOf(next) };
  });
  return {
    'First decision, ledger and work trees': seriesOf(name, 's', results, ({ first }) => first),
    'A decision that changes nothing': seriesOf(name, 's', results, ({ idle }) => idle),
  };
}

/** The hub's CPU time for 10,000 resources on 1,000 clusters, if all of them are ordered against if none is. */
export async function measure(setting: Setting): Promise<Row[]> {
  const plain = await costsOf('none', setting);
  const rows: Row[] = [];
  for (const name of ['ten waves', 'chains'] as const) {
    setting.progress(name);
    for (const [work, ours] of Object.entries(await costsOf(name, setting)))
      rows.push({ work, ours, peer: plain[work] });
  }
  return rows;
}
