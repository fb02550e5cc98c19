// Agents that join a cluster while its own agent runs: the new pod of a rolling update, or an agent of another fleet.
import type { AgentOptions } from '../../../src/agent/options.js';
import { GitError } from '../../../src/git/errors.js';
import type { Remote } from '../../../src/git/remote.js';
import { statusRef, workRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import { writeWorkCommit, writeWorkTree } from '../../../src/state/work-branch.js';
import type { Fault } from '../history/history.js';
import { MemoryRepository } from '../model/repository.js';
import { SECOND, START_TIME } from '../runtime/scheduler.js';
import { AGENT_NAMESPACE, startAgent } from './daemons.js';
import { signingKeyOf } from './keys.js';
import type { Site } from './site.js';
import type { World } from './world.js';

type Flaw = Extract<Fault, { do: 'upgrade' }>['flaw'];

const PROBE_MS = 20 * SECOND;
/** A Deployment's `minReadySeconds`, in probes. */
const READY_PROBES = 3;
/** Pods 1 and 2 are the cluster's first agents. */
const [NEW_POD, FOREIGN_POD] = [3, 9];

const unauthorized = () => Promise.reject(new GitError('Unauthorized', 'The git server refuses the credential.'));

const NO_READS = { listRefs: unauthorized, fetch: unauthorized };

/** The flaw follows the agent to any repository that its cluster moves to. */
function without(remote: Remote, refused: Partial<Remote>): Remote {
  const gateway = remote.gateway && refused.fetch ? { poll: unauthorized } : remote.gateway;
  return { ...remote, ...refused, gateway, open: (url) => without(remote.open(url), refused) };
}

const FLAWS: Record<Flaw, (options: AgentOptions) => Partial<AgentOptions>> = {
  'no-git': ({ remote }) => ({ remote: without(remote, NO_READS) }),
  'read-only': ({ remote }) => ({ remote: without(remote, { push: unauthorized }) }),
  'hub-keys': ({ keys }) => ({ keys: { ...keys, hub: () => [signingKeyOf('another hub').publicKey] } }),
};

/**
 * Starts a new pod on the first pod's volume, and plays the Deployment controller, which stops the old pod once the new
 * one has stayed ready. Nobody reverts a flawed upgrade, so the fleet has to converge with that pod still running.
 */
export function upgradeAgent(world: World, site: Site, flaw: Flaw | undefined): boolean {
  const name = `${site.name}-${NEW_POD}`;
  if (site.isDead || site.pods.some((pod) => pod.name === name)) return false;
  const [old] = site.pods;
  const pod = startAgent(world, site, name, { volume: old.name, change: FLAWS[flaw] });
  site.pods.push(pod);
  if (flaw) world.emit('unfit-agent', name, flaw);

  const probe = (successes: number): void => {
    const isReady = pod.process !== undefined && site.agents.get(name).readiness.ready;
    if (isReady && flaw) world.violate('agents', `${name} is ready, though it has the flaw ${flaw}`);
    if (successes < READY_PROBES || !isReady)
      return void world.scheduler.after(PROBE_MS, () => probe(isReady ? successes + 1 : 0));
    world.count('agents replaced by a rolling update');
    site.pods.shift();
    old.isDead = true;
    old.terminate(0);
  };
  probe(0);
  return true;
}

/** Starts an agent whose own repository has a work commit that the cluster must refuse for this reason. */
export function addForeignAgent(world: World, site: Site, reason: Extract<Fault, { do: 'misplace-agent' }>['reason']) {
  const name = `${site.name}-${FOREIGN_POD}`;
  const record = site.model.get(`/ConfigMap/${AGENT_NAMESPACE}/gitmada-accepted`);
  if (!record || site.agents.has(name)) return false;
  const { proof, ...accepted } = JSON.parse(record.data.json);
  const cluster = reason === 'OtherFleet' ? site.name : 'z';
  const stamp = { ...accepted, ...{ OtherFleet: { fleetId: 'other' }, OtherCluster: { cluster } }[reason] };
  const repository = new MemoryRepository('memory://other-fleet');
  const { store } = repository;
  const tree = writeWorkTree(store, { heartbeatSeconds: 120 }, []);
  repository.setRef(workRef(cluster), writeWorkCommit(store, { tree, stamp, previous: undefined, now: START_TIME }));
  repository.onRef(({ ref, to }) => {
    if (ref === statusRef(cluster) && readReport(store, to).refusal?.reason === reason)
      world.count('refusals reported by a misplaced agent');
  });

  // It has no credential for this fleet's repositories, and no key for its gateway.
  const change = ({ remote }: AgentOptions) => {
    const open = (url: string) => without(remote.open(url), { ...NO_READS, push: unauthorized });
    return { cluster, keys: undefined, remote: { ...remote, open } };
  };
  const pod = startAgent(world, site, name, { repository, change });
  world.emit('unfit-agent', name, reason);
  // A cluster that has lost its records belongs to whichever fleet comes first.
  world.on('cluster-reset', (reset: Site) => {
    if (reset !== site) return;
    pod.isDead = true;
    pod.kill(0);
  });
  return true;
}
