import { median } from '../../support/figures.js';
import type { Row, Setting } from '../results.js';
import { startArgo } from './argo.js';
import { type ReconcilerUnderTest, change, deliver, drift } from './delivery.js';
import { agentOnce, kubectlApply, rawApplies } from './first-sync.js';
import { startGitmada } from './gitmada.js';
import { type Testbed, runTrials } from './testbed.js';
import { workload } from './workload.js';

const [ONE, TEN] = ['Argo CD, one Application', 'Argo CD, ten Applications'];
const KUBECTL = 'kubectl apply --server-side';
const RAW = 'raw applies';

async function measureDelivery(testbed: Testbed, reconciler: ReconcilerUnderTest) {
  const sync = await deliver(testbed, reconciler);
  return { sync, ...(await change(testbed, reconciler)), drift: await drift(testbed, reconciler) };
}

export async function measure(setting: Setting): Promise<Row[]> {
  const first = await runTrials(setting, { gitmada: agentOnce, [KUBECTL]: kubectlApply, [RAW]: rawApplies });
  const delivery = await runTrials(setting, {
    gitmada: async (testbed) => measureDelivery(testbed, await startGitmada(testbed)),
    [ONE]: async (testbed) => measureDelivery(testbed, await startArgo(testbed, { split: false, prefers: 'speed' })),
    [TEN]: async (testbed) => measureDelivery(testbed, await startArgo(testbed, { split: true, prefers: 'speed' })),
  });

  /** The target is judged against the faster of Argo CD's two layouts. The slower one is shown in the next row. */
  const againstArgo = (work: string, field: Parameters<typeof delivery>[1], times: number): Row[] => {
    const ours = delivery('gitmada', field, 's');
    const [best, other] = [ONE, TEN]
      .map((name) => delivery(name, field, 's'))
      .sort((a, b) => median(a.values) - median(b.values));
    return [
      { work, ours, peer: best, atMost: 1 / times },
      { work: 'The same', ours, peer: other },
    ];
  };
  const objects = `${[...workload(setting.scale).values()].flat().length.toLocaleString('en-US')} objects`;
  const pushed = againstArgo(`Push to applied, ${objects}, hub included`, 'sync', 10);
  const once = first('gitmada', 'applied', 's');
  const writes = delivery('gitmada', 'writes', '');
  return [
    { work: `\`agent --once\`, first sync of ${objects}`, ours: once, peer: first(KUBECTL, 'applied', 's'), atMost: 1 },
    { work: 'The same', ours: once, peer: first(RAW, 'applied', 's'), atMost: 2 },
    {
      work: 'The same, until the process has ended',
      ours: first('gitmada', 'ended', 's'),
      peer: first(KUBECTL, 'ended', 's'),
    },
    ...pushed,
    { work: 'The least that the API server allows', ours: first(RAW, 'applied', 's'), peer: pushed[0].peer },
    ...againstArgo('One change, from notifying the agent to applied', 'applier', 5),
    ...againstArgo('One change, from notifying the hub to applied', 'whole', 5),
    { work: 'Applies for one change, at most', ours: { ...writes, values: [Math.max(...writes.values)] }, atMost: 1 },
    ...againstArgo('Drift repaired', 'drift', 5),
  ];
}
