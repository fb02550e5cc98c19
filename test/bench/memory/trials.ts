import { setTimeout as delay } from 'node:timers/promises';
import { startArgo } from '../cluster/argo.js';
import { type ReconcilerUnderTest, deliver } from '../cluster/delivery.js';
import { startGitmada } from '../cluster/gitmada.js';
import { memoryOf, waitUntilIdle } from '../cluster/processes.js';
import { type Testbed, runTrials } from '../cluster/testbed.js';
import type { Row, Setting } from '../results.js';
import { addPods, waitForPodCount } from './pods.js';

const ARGO = 'Argo CD';
const PODS = 20_000;
const REST_MS = 3000;
/** A quarter of Argo CD's usual memory. The target stays at this figure even if a run measures Argo CD higher. */
const TARGET_MB = 110;
const FLAT = 1.1;

const rest = () => waitUntilIdle().then(() => delay(REST_MS));

async function afterSync(testbed: Testbed, reconciler: ReconcilerUnderTest) {
  await deliver(testbed, reconciler);
  await rest();
  const [resident, peak, anonymous] = (['VmRSS', 'VmHWM', 'RssAnon'] as const).map((field) =>
    memoryOf(reconciler.daemons, field),
  );
  return { resident, peak, anonymous };
}

export async function measure(setting: Setting): Promise<Row[]> {
  const pods = Math.ceil(PODS * setting.scale);
  const series = await runTrials<Record<string, number>>(setting, {
    async gitmada(testbed) {
      const reconciler = await startGitmada(testbed);
      const synced = await afterSync(testbed, reconciler);
      await addPods(testbed, pods);
      await waitForPodCount(testbed, reconciler, pods);
      await rest();
      const { daemons } = reconciler;
      return { ...synced, withPods: memoryOf(daemons, 'VmRSS'), lastPeak: memoryOf(daemons, 'VmHWM') };
    },
    [ARGO]: async (testbed) => afterSync(testbed, await startArgo(testbed, { split: false, prefers: 'memory' })),
  });

  const ours = (field: string) => series('gitmada', field, 'MB');
  const both = (field: string) => ({ ours: ours(field), peer: series(ARGO, field, 'MB') });
  const withNone = { ...ours('resident'), name: 'with none' };
  return [
    { work: "Agent's resident memory after the first sync", ...both('resident'), atMost: 1 / 4 },
    { work: 'The same', ours: ours('resident'), atMost: TARGET_MB },
    { work: 'The same, without mapped files', ...both('anonymous') },
    { work: 'Its peak until then', ...both('peak') },
    {
      work: `With ${pods.toLocaleString('en-US')} unmanaged pods`,
      ours: ours('withPods'),
      peer: withNone,
      atMost: FLAT,
    },
    { work: 'Its peak until then', ours: ours('lastPeak') },
  ];
}
