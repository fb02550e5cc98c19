import { mkdirSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { runPod } from '../charts/pod.js';

const NODES = ['edge-1', 'edge-2', 'edge-3'];
const SYNC_MS = 150;
const MERGE = 'application/strategic-merge-patch+json';

const claimOf = ({ spec }) => spec.volumes?.find((volume) => volume.persistentVolumeClaim)?.persistentVolumeClaim;

/**
 * Replaces a member's simulated nodes with three whose pods are real gitmada processes. A pod is ready when its own
 * readiness probe says so. `images` maps an image to its `gitmada` script, and any other image cannot be pulled. A claim
 * attaches to one node at a time. Containers are not restarted.
 */
export class ProcessKubelet {
  /** The pods that have a process, or had one, by name. */
  readonly started = new Map();
  readonly #statuses = new Map();
  #isStopped = false;
  #syncing;
  #error;

  constructor(
    private readonly member,
    private readonly root: string,
    private readonly images: Record<string, string>,
  ) {}

  async start() {
    mkdirSync(this.root, { recursive: true });
    await this.member.setNodes({ count: 0 });
    const capacity = { cpu: '2', memory: '2Gi', pods: '20' };
    const status = { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] };
    for (const name of NODES) {
      const metadata = { name, labels: { 'kubernetes.io/hostname': name } };
      await this.member.request('POST', '/api/v1/nodes', { metadata, status });
    }
    this.#syncing = (async () => {
      for (; !this.#isStopped; await delay(SYNC_MS)) await this.#sync().catch((error) => (this.#error = error));
    })();
  }

  async stop() {
    this.#isStopped = true;
    await this.#syncing;
    await Promise.all([...this.started.values()].map(({ daemon }) => daemon.stop('SIGKILL')));
  }

  /** The names of the pods whose process is running, oldest first. */
  running(): string[] {
    return [...this.started].flatMap(([name, { daemon }]) => (daemon.running ? name : []));
  }

  /** The answer to a pod's readiness probe. Undefined until the process listens. */
  async probe(name: string) {
    const { daemon, pod } = this.started.get(name);
    const [, url] = /"url":"(http:\/\/127\.0\.0\.1:\d+)"/.exec(await daemon.log()) ?? [];
    if (!url || !daemon.running) return undefined;
    const answer = await fetch(url + pod.spec.containers[0].readinessProbe.httpGet.path).catch(() => undefined);
    return answer && { isReady: answer.ok, text: await answer.text() };
  }

  async logs() {
    const tail = async ([name, { daemon }]) => `--- ${name}\n${(await daemon.log()).slice(-2500)}`;
    return [this.#error?.stack ?? '', ...(await Promise.all([...this.started].map(tail)))].join('\n');
  }

  async #sync() {
    const { body } = await this.member.request('GET', '/api/v1/pods');
    for (const pod of body.items.filter(({ spec }) => NODES.includes(spec.nodeName))) {
      const { namespace, name, uid, deletionTimestamp } = pod.metadata;
      const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
      if (deletionTimestamp) {
        await this.started.get(name)?.daemon.stop('SIGTERM');
        await this.member.request('DELETE', path, { gracePeriodSeconds: 0, preconditions: { uid } });
      } else await this.#report(path, pod, await this.#run(pod));
    }
  }

  /** Starts the pod if it can, and returns why its container is waiting, or whether it is ready. */
  async #run(pod): Promise<{ waiting?: string; isReady?: boolean }> {
    const { metadata, spec } = pod;
    const script = this.images[spec.containers[0].image];
    if (!script) return { waiting: 'ImagePullBackOff' };
    if (!this.started.has(metadata.name)) {
      const users = this.running().map((name) => this.started.get(name).pod);
      const isAttachedElsewhere = users.some((other) => claimOf(other) && other.spec.nodeName !== spec.nodeName);
      if (claimOf(pod) && isAttachedElsewhere) return { waiting: 'ContainerCreating' };
      const workload = { metadata, spec: { template: pod } };
      const { daemon, remount } = await runPod(this.member, workload, this.root, { script, listen: '127.0.0.1:0' });
      this.started.set(metadata.name, { daemon, remount, pod });
    }
    if (!this.started.get(metadata.name).daemon.running) return { waiting: 'CrashLoopBackOff' };
    return { isReady: (await this.probe(metadata.name))?.isReady };
  }

  async #report(path: string, { metadata, spec }, { waiting = undefined, isReady = false }) {
    if (this.#statuses.get(metadata.uid) === `${waiting} ${isReady}`) return;
    const now = new Date().toISOString().replace(/\.\d+/, '');
    const [{ name, image }] = spec.containers;
    const state = waiting ? { waiting: { reason: waiting } } : { running: { startedAt: now } };
    const status = {
      phase: this.started.has(metadata.name) ? 'Running' : 'Pending',
      conditions: [{ type: 'Ready', status: isReady ? 'True' : 'False', lastTransitionTime: now }],
      containerStatuses: [{ name, image, imageID: '', ready: isReady, restartCount: 0, state }],
    };
    const answer = await this.member.request('PATCH', `${path}/status`, { status }, MERGE);
    if (answer.status === 200) this.#statuses.set(metadata.uid, `${waiting} ${isReady}`);
  }
}
