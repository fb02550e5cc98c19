import type { Daemon } from '../../../src/sandbox/process.js';
import { median } from '../../support/figures.js';
import { SOURCE_REF } from './forge.js';
import { waitUntilIdle } from './processes.js';
import type { Testbed } from './testbed.js';
import { pathOf } from './workload.js';

/** A running reconciler (gitmada or Argo CD) that is notified of each push. */
export interface ReconcilerUnderTest {
  /** The processes whose memory counts. */
  readonly daemons: readonly Daemon[];
  /** The ref that the applying process watches, if that is not the source branch. */
  readonly appliesFrom?: string;
  /** Commits these files, and does not push. */
  commit(files: Record<string, string>): Promise<void>;
  /** Resolves when the reconciler reports that everything is applied. */
  settled(): Promise<void>;
  /**
   * Whether that report can come many seconds late. If so, `settled` is awaited only after the last of several changes.
   */
  readonly reportsLate?: boolean;
}

/** How many changes, and how many drifts, each trial measures. Each is in a different team's namespace. */
const SAMPLES = 3;

/** Seconds from the start of `git push` until all of the workload is in the cluster. */
export async function deliver(testbed: Testbed, reconciler: ReconcilerUnderTest): Promise<number> {
  await reconciler.commit(testbed.files());
  const { start, appliedAt } = await testbed.time(testbed.manifests(), testbed.forge.push);
  await reconciler.settled();
  await testbed.verify();
  return (appliedAt - start) / 1000;
}

/** Commits a new image for one of a team's Deployments, and gives that Deployment. */
export async function changeImage(testbed: Testbed, reconciler: ReconcilerUnderTest, team: string) {
  const deployment = testbed.teams.get(team).find(({ kind }) => kind === 'Deployment');
  deployment.spec.template.spec.containers[0].image += '.1';
  await reconciler.commit(testbed.files([team]));
  return deployment;
}

/**
 * Pushes one change at a time. Returns the median seconds from notifying the source's reader (`whole`) and the applying
 * process (`applier`) until the change is applied, and the most writes that one change took.
 */
export async function change(testbed: Testbed, reconciler: ReconcilerUnderTest) {
  const { forge } = testbed;
  const samples = [];
  for (const team of [...testbed.teams.keys()].slice(0, SAMPLES)) {
    const deployment = await changeImage(testbed, reconciler, team);
    const before = await testbed.writes();
    const { appliedAt } = await testbed.time([deployment], forge.push);
    if (!reconciler.reportsLate || samples.length === SAMPLES - 1) await reconciler.settled();
    await waitUntilIdle();
    const since = (ref: string) => (appliedAt - forge.pushedAt.get(ref)) / 1000;
    samples.push([since(SOURCE_REF), since(reconciler.appliesFrom ?? SOURCE_REF), (await testbed.writes()) - before]);
  }
  await testbed.verify();
  const [whole, applier, writes] = [0, 1, 2].map((column) => samples.map((sample) => sample[column]));
  return { whole: median(whole), applier: median(applier), writes: Math.max(...writes) };
}

/** Median seconds from sending an edit of a ConfigMap to the cluster until it is undone. */
export async function drift(testbed: Testbed, reconciler: ReconcilerUnderTest): Promise<number> {
  const seconds = [];
  for (const objects of [...testbed.teams.values()].slice(0, SAMPLES)) {
    const target = objects.find(({ kind }) => kind === 'ConfigMap');
    const edit = () => testbed.api.expect('PATCH', pathOf(target), { data: { LEVEL: 'debug' } });
    const { start, appliedAt } = await testbed.time([target], edit);
    seconds.push((appliedAt - start) / 1000);
    await reconciler.settled();
  }
  await testbed.verify();
  return median(seconds);
}
