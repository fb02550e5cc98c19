import pMap from 'p-map';
import { MAX_CONCURRENT_REQUESTS } from '../../../src/kube/api.js';
import { type ReconcilerUnderTest, changeImage } from '../cluster/delivery.js';
import { reported } from '../cluster/gitmada.js';
import { until } from '../cluster/processes.js';
import type { Testbed } from '../cluster/testbed.js';

const PODS_PER_NODE = 100;
/** The agent rounds its reported pod count up, by less than this factor. */
const ROUNDING = 1.25;

/** A Node without a kubelet, so that its pods are stored but never run. */
const node = (index: number) => ({
  metadata: { name: `idle-${index}` },
  status: { allocatable: { cpu: '32', memory: '128Gi', pods: '110' }, conditions: [{ type: 'Ready', status: 'True' }] },
});

const pod = (index: number) => ({
  metadata: { name: `pod-${index}`, labels: { app: `other-${index % 50}` } },
  spec: {
    nodeName: `idle-${Math.floor(index / PODS_PER_NODE)}`,
    containers: [
      {
        name: 'main',
        image: 'app:1',
        env: Array.from({ length: 20 }, (_, n) => ({ name: `SETTING_${n}`, value: `value ${n} of pod ${index}` })),
        resources: { requests: { cpu: '100m', memory: '256Mi' } },
      },
    ],
  },
});

export async function addPods({ api }: Testbed, count: number): Promise<void> {
  const indexes = Array.from({ length: count }, (_, index) => index);
  const create = async (index: number) => {
    if (index % PODS_PER_NODE === 0) await api.expect('POST', '/api/v1/nodes', node(index / PODS_PER_NODE));
    await api.expect('POST', '/api/v1/namespaces/default/pods', pod(index));
  };
  await pMap(indexes, create, { concurrency: MAX_CONCURRENT_REQUESTS });
}

/** A changed Deployment makes the agent go through every pod before it reports. */
export async function waitForPodCount(testbed: Testbed, reconciler: ReconcilerUnderTest, pods: number): Promise<void> {
  const [team] = testbed.teams.keys();
  const deployment = await changeImage(testbed, reconciler, team);
  await testbed.time([deployment], testbed.forge.push);
  await reconciler.settled();
  await until(`the agent reports ${pods} pods`, async () => {
    const counted = Number((await reported(testbed, 'cluster.json')).resourceSummary?.allocated?.pods);
    return counted >= pods && counted <= pods * ROUNDING;
  });
}
