import type { Daemon } from '../../../src/sandbox/process.js';
import { median } from '../../support/figures.js';
import { SOURCE_REF } from './forge.js';
import { waitUntilIdle } from './processes.js';
import type { Testbed } from './testbed.js';
import { pathOf } from './workload.js';

/** A reconciler that is running, and that hears of each push. */
export interface ReconcilerUnderTest {
  /** The processes whose memory counts. */
  readonly daemons: readonly Daemon[];
  /** The ref whose push notifies the process that applies, where that is not the source branch. */
  readonly appliesFrom?: string;
  /** Commits these files, and does not push. */
  commit(files: Record<string, string>): Promise<void>;
  /** Resolves when it says that it is done. */
  settled(): Promise<void>;
  /** Whether it may say so many seconds late. That is then awaited only after the last of several changes. */
  readonly reportsLate?: boolean;
}

/** Changes, and drifts, in each trial. Each falls on another team. */
const SAMPLES = 3;

/** Seconds from the start of `git push` until all of the workload is in the cluster. */
export async function deliver(arena: Testbed, contender: ReconcilerUnderTest): Promise<number> {
  await contender.commit(arena.files());
  const { start, appliedAt } = await arena.time(arena.manifests(), arena.forge.push);
  await contender.settled();
  await arena.verify();
  return (appliedAt - start) / 1000;
}

/** Commits a new image for one of a team's Deployments, and gives that Deployment. */
export async function changeImage(arena: Testbed, contender: ReconcilerUnderTest, team: string) {
  const deployment = arena.teams.get(team).find(({ kind }) => kind === 'Deployment');
  deployment.spec.template.spec.containers[0].image += '.1';
  await contender.commit(arena.files([team]));
  return deployment;
}

/** Pushes one change at a time. Gives median seconds from each notification, and the most writes it took. */
export async function change(arena: Testbed, contender: ReconcilerUnderTest) {
  const { forge } = arena;
  const samples = [];
  for (const team of [...arena.teams.keys()].slice(0, SAMPLES)) {
    const deployment = await changeImage(arena, contender, team);
    const before = await arena.writes();
    const { appliedAt } = await arena.time([deployment], forge.push);
    if (!contender.reportsLate || samples.length === SAMPLES - 1) await contender.settled();
    await waitUntilIdle();
    const since = (ref: string) => (appliedAt - forge.pushedAt.get(ref)) / 1000;
    samples.push([since(SOURCE_REF), since(contender.appliesFrom ?? SOURCE_REF), (await arena.writes()) - before]);
  }
  await arena.verify();
  const [whole, applier, writes] = [0, 1, 2].map((column) => samples.map((sample) => sample[column]));
  return { whole: median(whole), applier: median(applier), writes: Math.max(...writes) };
}

/** Median seconds from sending an edit of a ConfigMap to the cluster until it is undone. */
export async function drift(arena: Testbed, contender: ReconcilerUnderTest): Promise<number> {
  const seconds = [];
  for (const objects of [...arena.teams.values()].slice(0, SAMPLES)) {
    const target = objects.find(({ kind }) => kind === 'ConfigMap');
    const edit = () => arena.api.expect('PATCH', pathOf(target), { data: { LEVEL: 'debug' } });
    const { start, appliedAt } = await arena.time([target], edit);
    seconds.push((appliedAt - start) / 1000);
    await contender.settled();
  }
  await arena.verify();
  return median(seconds);
}
