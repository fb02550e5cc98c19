// A fleet behind the hub's gateway, on a host that takes 6 pushes a minute. PART=TEXT picks the parts whose name
// includes the text. Each fleet is started once, and `runs` is the number of changes that it gets.
import { mkdtemp } from 'node:fs/promises';
import { loadavg } from 'node:os';
import { join } from 'node:path';
import { HOSTS } from '../agents/hosts.js';
import { upTo } from '../fleet/source.js';
import { type Row, type Series, type Setting, table } from '../results.js';
import { type Rig, withRig } from './rig.js';
import { FOLLOWED_SITES } from './sites.js';
import { PUSHES_PER_MINUTE } from './source.js';
import { change, checkClusters, checkHost, failover, firstSync, growthOf, idle, restart } from './steps.js';

const CLUSTERS = 1000;
const MB = 1e6;
/** Long enough for two signs of life, and a whole number of heartbeat periods. */
const IDLE_MS = 128_000;
const LIGHT_IDLE_MS = 64_000;
/** How much more ten times the clusters may cost. */
const MOST_GROWTH = 12;
/** With the default heartbeat, and with one of 2 seconds. */
const FAILOVER_SECONDS = [45, 12];

const row = (work: string, values: number | number[], unit: Series['unit'], atMost?: number): Row => ({
  work,
  ours: { name: 'gitmada', unit, values: [values].flat() },
  atMost,
});
const failoverRows = (seconds: number[], size = '') =>
  ['with defaults', 'with a 2 s heartbeat'].map((how, at) =>
    row(`${size}death until applied elsewhere, ${how}`, seconds[at], 's', FAILOVER_SECONDS[at]),
  );

/** Runs one step, and says what it measured, so that a later failure loses nothing. */
async function told<Result>({ progress }: Rig, what: string, step: Promise<Result>): Promise<Result> {
  const result = await step;
  const rounded = (_: string, value: unknown) => (typeof value === 'number' ? Number(value.toPrecision(3)) : value);
  progress(`${what}: ${JSON.stringify(result, rounded)} (load ${loadavg()[0]})`);
  return result;
}

async function changes(rig: Rig, runs: number) {
  const all: Awaited<ReturnType<typeof change>>[] = [];
  for (const run of upTo(runs)) all.push(await told(rig, 'change', change(rig, run + 1)));
  return (figure: keyof (typeof all)[0], factor = 1) => all.map((each) => each[figure] * factor);
}

async function realAgents(rig: Rig, runs: number): Promise<Row[]> {
  const first = await told(rig, 'first sync', firstSync(rig));
  const quiet = await told(rig, 'idle', idle(rig, IDLE_MS));
  const before = await growthOf(rig);
  const each = await changes(rig, runs);
  const after = await growthOf(rig);
  const reconnected = await told(rig, 'restart', restart(rig));
  await checkClusters(rig, runs);
  const moved = await told(rig, 'failover', failover(rig));
  const { refs, busiestMinute } = await checkHost(rig);
  const packedPerChange = (after.packed - before.packed) / runs;
  const changesPerRestart = runs / Math.max(...after.filled.map((share, at) => share - before.filled[at]));
  return [
    row('the hub starts, until wait sees all healthy', first.seconds, 's'),
    row('git push, until the host has it', each('gitPush'), 's'),
    row("push until the host's webhook", each('webhook'), 's'),
    row('push until applied on one cluster', each('first'), 's', 2),
    row('push until applied on all', each('all'), 's', 10),
    row("applied until in the hub's view, p99", each('known'), 's', 2),
    row('push until wait sees all healthy', each('waited'), 's', 30),
    row("one change, the hub's CPU time", each('hubCpu'), 's'),
    row('one change, CPU time per agent and model', each('agentsCpu', 1000 / rig.clusters), 'ms'),
    ...failoverRows(moved),
    row('pushes in the busiest 60 seconds', busiestMinute, '/min', PUSHES_PER_MINUTE),
    row('the same while idle', quiet.busiestMinute, '/min', 1),
    row('refs on the host', refs, '', 3),
    row("an idle agent's traffic with TLS", quiet.payload / MB, 'MB/day', 5),
    row('the same with TCP and IP headers', quiet.withHeaders / MB, 'MB/day'),
    row("the hub's peak memory", rig.hubPeakMegabytes(), 'MB', 1500),
    row('the idle hub', quiet.hubCores, 'cores', 0.25),
    row('hub killed, until all agents are answered', reconnected, 's', 60),
    row('the repository after the first sync and gc', before.packed / MB, 'MB'),
    row('idle growth before gc', quiet.loose / MB, 'MB/day'),
    row('idle growth after gc', quiet.packed / MB, 'MB/day'),
    row('growth per change before gc', (after.loose - before.loose) / runs / MB, 'MB'),
    row('growth per change after gc', packedPerChange / MB, 'MB'),
    row('changes until the state branch drops its history', Math.floor(changesPerRestart), ''),
    row('that history after gc', (changesPerRestart * packedPerChange) / MB, 'MB'),
  ];
}

async function lightClients(rig: Rig, runs: number) {
  const first = await told(rig, 'first sync', firstSync(rig));
  const quiet = await told(rig, 'idle', idle(rig, LIGHT_IDLE_MS));
  const each = await changes(rig, runs);
  const moved = await told(rig, 'failover', failover(rig));
  await checkHost(rig);
  const size = `${rig.clusters} clusters`;
  return {
    size,
    costs: [
      row("first sync, the hub's CPU time", first.hubCpu, 's', MOST_GROWTH),
      row('first sync, pushed', first.pushedBytes / MB, 'MB', MOST_GROWTH),
      row("one change, the hub's CPU time", each('hubCpu'), 's', MOST_GROWTH),
      row('one change, pushed', each('pushedBytes', 1 / MB), 'MB', MOST_GROWTH),
      row('the idle hub', quiet.hubCores, 'cores', MOST_GROWTH),
      row("the hub's peak memory", rig.hubPeakMegabytes(), 'MB', MOST_GROWTH),
      row('push until fetched by all', each('all'), 's'),
      row('push until wait sees all healthy', each('waited'), 's'),
    ],
    failovers: failoverRows(moved, `${size}, `),
  };
}

function partsOf({ runs, scale, dir, progress }: Setting): Record<string, () => Promise<Row[]>> {
  const clusters = Math.max(FOLLOWED_SITES, Math.ceil(CLUSTERS * scale));
  async function fleet<Result>(host: string, size: number, isLight: boolean, work: (rig: Rig) => Promise<Result>) {
    const own = await mkdtemp(join(dir, 'fleet-'));
    const backend = await HOSTS[host](own);
    const tell = (text: string) => progress(`${host}, ${size} clusters: ${text}`);
    return withRig(backend, { clusters: size, isLight, dir: own, progress: tell }, work).finally(() => backend.stop());
  }
  const [plainHost] = Object.keys(HOSTS);
  const real = (host: string) => () => fleet(host, clusters, false, (rig) => realAgents(rig, runs));
  const light = (size: number) => fleet(plainHost, size, true, (rig) => lightClients(rig, runs));
  return {
    ...Object.fromEntries(Object.keys(HOSTS).map((host) => [host, real(host)])),
    'small fleet': () =>
      fleet(plainHost, FOLLOWED_SITES, false, async (rig) => {
        await firstSync(rig);
        const rows = failoverRows(await failover(rig), `${FOLLOWED_SITES} clusters, `);
        return [...rows, row('refs on the host', (await checkHost(rig)).refs, '', 3)];
      }),
    async 'light clients'() {
      const [small, large] = [await light(clusters), await light(10 * clusters)];
      const ratios = large.costs.map((cost, at) => ({
        ...cost,
        ours: { ...cost.ours, name: large.size },
        peer: { ...small.costs[at].ours, name: small.size },
      }));
      return [...ratios, ...small.failovers, ...large.failovers];
    },
  };
}

export async function measure(setting: Setting): Promise<Row[]> {
  const all = Object.entries(partsOf(setting));
  const parts = all.filter(([name]) => name.toLowerCase().includes(process.env.PART?.toLowerCase() ?? ''));
  if (parts.length === 0) throw new Error(`PART must be in one of: ${all.map(([name]) => name).join(', ')}.`);
  const rows: Row[] = [];
  for (const [name, part] of parts) {
    try {
      rows.push(...(await part()).map((each) => ({ ...each, work: `${name}: ${each.work}` })));
    } catch (error) {
      if (rows.length > 0) setting.progress(`the earlier parts did finish:\n${table(rows)}`);
      throw error;
    }
  }
  return rows;
}
