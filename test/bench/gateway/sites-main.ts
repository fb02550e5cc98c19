// One of the processes behind `Sites`.
import { setImmediate } from 'node:timers/promises';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import type { GatewayLink } from '../../../src/git/gateway-link.js';
import type { Remote } from '../../../src/git/remote.js';
import { openAgentRemote } from '../../../src/agent/gateway/open.js';
import { parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { AgentPool } from '../agents/agent-pool.js';
import { resource, upTo } from '../fleet/source.js';
import { LightPool } from './light-pool.js';
import type { SiteState, SitesPlan } from './sites.js';
import { CHANGED_KEY, FAILOVERS, RESOURCES, imageOf } from './source.js';

/** The default of `gitmada agent`. */
const INTERVAL_MS = 10_000;
/** Hundreds of first syncs at once would hold up this thread for so long that its clusters would fall silent. */
const START_GAP_MS = { real: 60, light: 15 };
const FOLLOWED = new Set([CHANGED_KEY, ...FAILOVERS.map(({ key }) => key)]);
const EVERYWHERE = upTo(RESOURCES).map((index) => keyOfManifest(resource(index)));

let pool: AgentPool | LightPool;
let answers = new Map<string, number>();

let lastTurn = Promise.resolve();
/**
 * Lets one fetch start in each turn of the event loop. If hundreds started together, each agent's every later step would
 * wait for that step of all the others. The wait here counts towards the time until a change is applied.
 */
const nextTurn = () => (lastTurn = lastTurn.then(() => setImmediate()));

/** The agent's real client, which notes when a poll is answered. */
function remoteOf({ name, key, url }): Remote {
  const remote = openAgentRemote(url, { cluster: name, signing: () => key });
  const gateway: GatewayLink = {
    async poll(request, signal) {
      const sinceMark = answers;
      const tips = await remote.gateway.poll(request, signal);
      if (!sinceMark.has(name)) sinceMark.set(name, Date.now());
      return tips;
    },
  };
  return {
    url,
    listRefs: (...args) => remote.listRefs(...args),
    fetch: (...args) => nextTurn().then(() => remote.fetch(...args)),
    push: (...args) => remote.push(...args),
    get gateway() {
      return remote.gateway && gateway;
    },
  };
}

function start({ sites, hubKey, isLight }: SitesPlan): void {
  const keyed = sites.map((site) => ({ ...site, key: parseSigningKey(site.privateText) }));
  pool = isLight ? new LightPool(keyed) : new AgentPool(keyed);
  for (const { name, cluster } of pool.members) {
    cluster.onWrite(({ verb, key, after }) => {
      if (verb !== 'apply' || !FOLLOWED.has(key)) return;
      process.send({
        apply: { at: Date.now(), cluster: name, key, image: imageOf(after), replicas: after.spec.replicas },
      });
    });
  }
  if (pool instanceof LightPool) pool.start(remoteOf, hubKey, START_GAP_MS.light);
  else pool.start(remoteOf, hubKey, INTERVAL_MS, START_GAP_MS.real);
  setInterval(() => pool.warnings.length > 0 && process.send({ warnings: pool.warnings.splice(0) }), 1000);
}

const stateOf = ({ name, cluster, applies }): SiteState => ({
  name,
  missing: EVERYWHERE.filter((key) => !cluster.get(key)).length,
  applies,
  answeredAt: answers.get(name),
});

process.on('disconnect', () => process.exit());
process.on('message', (order: { start?: SitesPlan; kill?: string; mark?: true; list?: true }) => {
  if (order.start) start(order.start);
  if (order.kill) pool.members.find(({ name }) => name === order.kill)?.stop.abort();
  if (order.mark) answers = new Map();
  if (order.list) process.send({ states: pool.members.map(stateOf) });
});
