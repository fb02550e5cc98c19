// The agent's peak memory with 15 MB of large objects. SHAPE=TEXT picks the shapes whose name includes the text.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { builtScript } from '../../../src/sandbox/built-script.js';
import { type MemberCluster, startMember } from '../../../src/sandbox/member.js';
import { findPrograms } from '../../../src/sandbox/programs.js';
import { cluster, clusterPolicy, yamlOf } from '../../support/manifests.js';
import { startForge } from '../cluster/forge.js';
import { isReported } from '../cluster/gitmada.js';
import { Processes, memoryOf, until, waitUntilIdle } from '../cluster/processes.js';
import { type Row, type Setting, seriesOf } from '../results.js';
import { SHAPES, type Shape, TOTAL_BYTES } from './shapes.js';

const MAIN = builtScript('cli/main.js');
const PROBE = new URL('probe.js', import.meta.url).href;
/** 256 MiB, which is half of the chart's limit. */
const TARGET_MB = (256 * 2 ** 20) / 1e6;

const PHASES = {
  synced: 'first sync',
  updated: 'then an update of all',
  resynced: 'then a resync',
  restarted: 'restart with a state folder',
  dryRun: '`--dry-run` of an update of all',
  once: '`--once` with that update',
};

/** One fleet of one cluster, with a real hub. Each figure is the peak of the agent's process until then, in MB. */
async function trial(shape: Shape, member: MemberCluster, { dir, scale }: Pick<Setting, 'dir' | 'scale'>) {
  await mkdir(dir);
  const [forge, processes, identity] = [await startForge(dir), new Processes(dir), await generateIdentity()];
  const [keyFile, peakFile] = [join(dir, 'age.key'), join(dir, 'peak')];
  await writeFile(keyFile, identity);
  const annotations = { 'gitmada.io/age-recipients': await identityToRecipient(identity) };

  async function publish(revision: number) {
    const files = Array.from({ length: Math.ceil(shape.count * scale) }, (_, index) => [
      `object-${index}.json`,
      JSON.stringify(shape.make(`object-${index}`, TOTAL_BYTES / shape.count, `${revision} ${index} `)),
    ]);
    const fleet = yamlOf(cluster('bench', shape.isSealed ? { annotations } : {}), clusterPolicy('everything'));
    await forge.commit({ 'fleet.yaml': fleet, ...Object.fromEntries(files) });
    await forge.push();
    await processes.run('hub', process.execPath, [MAIN, 'hub', '--repo', forge.url, '--once']);
  }
  function start(...flags: string[]) {
    const agent = ['agent', '--repo', forge.url, '--cluster', 'bench', '--kubeconfig', member.agentKubeconfig];
    const args = ['--import', PROBE, MAIN, ...agent, '--age-key-file', keyFile, ...flags];
    return processes.start('agent', process.execPath, args, { PEAK_FILE: peakFile });
  }
  const startDaemon = () => start('--state-dir', join(dir, 'state'), '--interval', '2s');
  async function peakWhenDone(agent) {
    await until('the agent reports every Work as applied', () => isReported({ forge }));
    await waitUntilIdle();
    return memoryOf([agent], 'VmHWM');
  }
  async function peakOfRun(flag: string) {
    const agent = start(flag);
    if ((await agent.exited) !== 0) throw new Error(`agent ${flag} failed:\n${(await agent.log()).slice(-2000)}`);
    return Number(await readFile(peakFile, 'utf8')) / 1e6;
  }
  const logs = (agent, text: string) => until(`the agent logs ${text}`, async () => (await agent.log()).includes(text));

  try {
    await publish(1);
    const first = startDaemon();
    const synced = await peakWhenDone(first);
    await publish(2);
    const updated = await peakWhenDone(first);
    process.kill(first.pid, 'SIGUSR2');
    await logs(first, 'Resync requested');
    const resynced = await peakWhenDone(first);
    await first.stop();

    const second = startDaemon();
    await logs(second, 'Acquired the Lease');
    const restarted = await peakWhenDone(second);
    await second.stop();

    await publish(3);
    const [dryRun, once] = [await peakOfRun('--dry-run'), await peakOfRun('--once')];
    if (!(await isReported({ forge }))) throw new Error('agent --once has not applied every Work.');
    return { synced, updated, resynced, restarted, dryRun, once };
  } catch (error) {
    throw new Error(`${error.message}\n${await processes.logTails()}`, { cause: error });
  } finally {
    await processes.stop();
    await forge.stop();
  }
}

export async function measure({ runs, scale, dir, progress }: Setting): Promise<Row[]> {
  const programs = await findPrograms();
  const rows: Row[] = [];
  for (const [name, shape] of Object.entries(SHAPES).filter(([each]) => each.includes(process.env.SHAPE ?? ''))) {
    const results = [];
    for (let run = 1; run <= runs; run++) {
      const folder = join(dir, `${rows.length}-${run}`);
      const member = await startMember({ name: 'bench', dir: `${folder}-member`, programs });
      results.push(await trial(shape, member, { dir: folder, scale }).finally(() => member.stop()));
      progress(`${name}, run ${run}: ${Object.values(results.at(-1)).map(Math.round).join(', ')} MB`);
    }
    for (const [phase, text] of Object.entries(PHASES)) {
      const ours = seriesOf('gitmada', 'MB', results, (result) => result[phase]);
      rows.push({ work: `Peak memory with ${name}: ${text}`, ours, atMost: TARGET_MB });
    }
  }
  return rows;
}
