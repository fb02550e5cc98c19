import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { afterAll, afterEach, beforeAll, expect, vi } from 'vitest';
import { Agent } from '../../src/agent/agent.js';
import { openStateDir } from '../../src/agent/desired/local-state.js';
import type { AgentOptions } from '../../src/agent/options.js';
import { keyOfManifest } from '../../src/api/kubernetes/identity.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { type KubeClient, connect } from '../../src/kube/client.js';
import { systemClock } from '../../src/runtime/clock.js';
import type { MemberCluster } from '../../src/sandbox/member.js';
import { statusRef, workRef } from '../../src/state/refs.js';
import { readReport } from '../../src/state/status-branch.js';
import { writeWorkCommit, writeWorkTree } from '../../src/state/work-branch.js';
import { encodeWork } from '../../src/state/work-file.js';
import { leaseMember } from '../support/control-planes/lease.js';
import { widgetCrd } from '../support/manifests.js';
import { openCachedRemote } from '../support/cached-git.js';

export const FLEET_LABEL = 'gitmada.io/fleet';
export const CLUSTER = 'edge';

export const until = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 60_000, interval: 100 });

/**
 * Leases one control plane for the test file. Returns a function that gives a test its own repository, fleet and
 * namespaces.
 */
export function useCluster() {
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-agent-'));
  const rigs: AgentRig[] = [];
  let member: MemberCluster;
  let kube: KubeClient;
  beforeAll(async () => {
    member = await leaseMember(CLUSTER, join(dir, 'member'));
    kube = connect({ kubeconfig: member.agentKubeconfig, clock: systemClock });
  });
  afterEach(() => Promise.all(rigs.splice(0).map((rig) => rig.stopAll())));
  afterAll(async () => {
    kube?.close();
    await member?.stop();
    rmSync(dir, { recursive: true, force: true });
  });
  return (name: string) => {
    const rig = new AgentRig(name, join(dir, name), member, kube);
    rigs.push(rig);
    return rig;
  };
}

/** A Work for a manifest, with options such as `conflictResolution` that differ from the defaults. */
export const work = (manifest: any, settings: object) => ({ manifest, ...settings });

export class AgentRig {
  readonly repo;
  readonly remote;
  readonly systemNamespace;
  readonly logs: string[] = [];
  readonly logger = pino({}, { write: (line) => void this.logs.push(line) });
  readonly store = new ObjectStore();
  readonly #stops: (() => Promise<void>)[] = [];
  sequence = 0;

  constructor(
    readonly ns: string,
    readonly dir: string,
    readonly member: MemberCluster,
    readonly kube: KubeClient,
  ) {
    this.repo = join(dir, 'repo.git');
    execFileSync('git', ['init', '-q', '--bare', this.repo]);
    this.remote = openCachedRemote(this.repo);
    this.systemNamespace = `${ns}-system`;
  }

  async publish(items: any[], { settings = {}, stamp = {}, edit = (tree: string) => tree } = {}) {
    const defaults = { conflictResolution: 'Abort', preserveOnDeletion: false, suspended: false };
    const files = items.map((item) => encodeWork({ ...defaults, ...(item.manifest ? item : { manifest: item }) }));
    const base = { fleetId: this.ns, cluster: CLUSTER, membershipId: 'first', epoch: 1, ledgerCommit: 'abc' };
    const commit = writeWorkCommit(this.store, {
      tree: edit(writeWorkTree(this.store, { heartbeatSeconds: 600, ...settings }, files)),
      stamp: { ...base, sequence: ++this.sequence, ...stamp },
      previous: undefined,
      now: Date.now(),
    });
    await this.setRef(workRef(CLUSTER), commit);
    return commit;
  }

  async tip(ref: string) {
    return (await this.remote.listRefs([ref])).get(ref);
  }

  async setRef(ref: string, to: string | undefined) {
    const results = await this.remote.push(this.store, { updates: [{ ref, from: await this.tip(ref), to }] });
    expect(results.get(ref)).toEqual({ ok: true });
  }

  options(overrides: Partial<AgentOptions> = {}): AgentOptions {
    const { kube, remote, logger, systemNamespace: namespace } = this;
    return { kube, remote, logger, namespace, clock: systemClock, cluster: CLUSTER, intervalMs: 150, ...overrides };
  }

  stateDir(name = 'state') {
    return openStateDir(join(this.dir, name), CLUSTER);
  }

  once(overrides?: Partial<AgentOptions>) {
    return new Agent(this.options(overrides)).runOnce(new AbortController().signal);
  }

  /** Publishes the Works, runs the agent once, and expects no failure. */
  async sync(items: any[], commit?: Parameters<AgentRig['publish']>[1], overrides?: Partial<AgentOptions>) {
    await this.publish(items, commit);
    expect(await this.once(overrides)).toEqual([]);
  }

  start(overrides?: Partial<AgentOptions>) {
    const agent = new Agent(this.options(overrides));
    const control = new AbortController();
    const running = agent.run(control.signal);
    const stop = () => (control.abort(), running);
    this.#stops.push(stop);
    return { agent, stop };
  }

  async stopAll() {
    await Promise.all(this.#stops.map((stop) => stop()));
  }

  async report() {
    const tip = await this.tip(statusRef(CLUSTER));
    if (!tip) throw new Error('There is no status branch');
    if (!this.store.has(tip)) await this.remote.fetch(this.store, { wants: [tip], haves: [] });
    return readReport(this.store, tip);
  }

  async reportOn(manifest: any) {
    return (await this.report()).works.get(keyOfManifest(manifest));
  }

  /** Waits until a running agent has reported on the last published commit. */
  reported() {
    return until(async () => expect((await this.report()).accepted?.sequence).toBe(this.sequence));
  }

  path({ apiVersion, kind, metadata: { namespace, name } }: any) {
    const scope = namespace ? `/namespaces/${namespace}` : '';
    const root = apiVersion.includes('/') ? 'apis' : 'api';
    return `/${root}/${apiVersion}${scope}/${kind.toLowerCase().replace(/s$/, 'se')}s/${encodeURIComponent(name)}`;
  }

  async get(manifest: any): Promise<any> {
    const { status, body } = await this.member.request('GET', this.path(manifest));
    expect([200, 404]).toContain(status);
    return status === 200 ? body : undefined;
  }

  async list(plural: string): Promise<any[]> {
    return ((await this.member.request('GET', `/api/v1/namespaces/${this.ns}/${plural}`)).body as any).items;
  }

  async #send(method: string, path: string, body?: unknown): Promise<any> {
    const response = await this.member.request(method, path, body);
    expect(response.status, JSON.stringify(response.body)).toBeLessThan(300);
    return response.body;
  }

  create(manifest: any) {
    return this.#send('POST', `${this.path(manifest).replace(/\/[^/]*$/, '')}?fieldManager=someone`, manifest);
  }

  patch(manifest: any, patch: unknown, subresource = '') {
    return this.#send('PATCH', `${this.path(manifest)}${subresource}?fieldManager=someone`, patch);
  }

  delete(manifest: any, propagationPolicy = 'Background') {
    return this.#send('DELETE', this.path(manifest), { propagationPolicy });
  }

  /** Returns a function that lists the agent's writes since this call, except for Events and Leases. */
  async recordWrites() {
    const start = (await this.member.audit()).length;
    return async () =>
      (await this.member.audit())
        .slice(start)
        .filter(
          ({ user, objectRef }) =>
            user.username === 'gitmada-agent' && !['leases', 'events'].includes(objectRef?.resource),
        );
  }

  /** The keys in the inventory. */
  async inventory() {
    const path = `/api/v1/namespaces/${this.systemNamespace}/configmaps?labelSelector=gitmada.io/record=inventory`;
    const { items } = (await this.member.request('GET', path)).body as any;
    return items.flatMap((shard: any) => Object.keys(JSON.parse(shard.data.json))).sort();
  }

  object(apiVersion: string, kind: string, name: string, { metadata = {}, ...rest }: any = {}) {
    return { apiVersion, kind, metadata: { name, namespace: this.ns, ...metadata }, ...rest };
  }

  namespace(name = this.ns) {
    return { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  }

  configMap(name: string, data: object = { a: '1' }, metadata = {}) {
    return this.object('v1', 'ConfigMap', name, { data, metadata });
  }

  deployment(name: string, spec: object = { replicas: 1 }, metadata = {}, image = 'app:1') {
    const labels = { app: name };
    const resources = { requests: { cpu: '0.01' } };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image, resources }] } };
    return this.object('apps/v1', 'Deployment', name, {
      metadata,
      spec: { selector: { matchLabels: labels }, template, ...spec },
    });
  }

  job(name: string, spec = {}, metadata = {}) {
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'app', image: 'app:1' }] } };
    return this.object('batch/v1', 'Job', name, { metadata, spec: { template, ...spec } });
  }

  crd(scope = 'Namespaced', versions = ['v1']) {
    return widgetCrd(`${this.ns}.example.com`, { scope, versions });
  }

  widget(name: string, metadata = {}, version = 'v1') {
    return this.object(`${this.ns}.example.com/${version}`, 'Widget', name, { metadata, spec: { size: 1 } });
  }
}
