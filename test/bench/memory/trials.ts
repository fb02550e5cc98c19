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
/** A quarter of what Argo CD usually takes, should a run find it larger. */
const TARGET_MB = 110;
const FLAT = 1.1;

const rest = () => waitUntilIdle().then(() => delay(REST_MS));

async function afterSync(arena: Testbed, contender: ReconcilerUnderTest) {
  await deliver(arena, contender);
  await rest();
  const [resident, peak, anonymous] = (['VmRSS', 'VmHWM', 'RssAnon'] as const).map((field) =>
    memoryOf(contender.daemons, field),
  );
  return { resident, peak, anonymous };
}

export async function measure(setting: Setting): Promise<Row[]> {
  const pods = Math.ceil(PODS * setting.scale);
  const series = await runTrials<Record<string, number>>(setting, {
    async gitmada(arena) {
      const contender = await startGitmada(arena);
      const synced = await afterSync(arena, contender);
      await addPods(arena, pods);
      await waitForPodCount(arena, contender, pods);
      await rest();
      const { daemons } = contender;
      return { ...synced, withPods: memoryOf(daemons, 'VmRSS'), lastPeak: memoryOf(daemons, 'VmHWM') };
    },
    [ARGO]: async (arena) => afterSync(arena, await startArgo(arena, { split: false, prefers: 'memory' })),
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
