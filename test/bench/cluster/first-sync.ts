import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findPrograms } from '../../../src/sandbox/programs.js';
import { yamlOf } from '../../support/manifests.js';
import { isReported, setUpFleet } from './gitmada.js';
import type { Testbed } from './testbed.js';
import { pathOf } from './workload.js';

/** Seconds from the start of a process until the watch has shown every object, and until the process has ended. */
async function timeCommand(testbed: Testbed, name: string, program: string, args: readonly string[]) {
  const { start, appliedAt, returnedAt } = await testbed.time(testbed.manifests(), () =>
    testbed.processes.run(name, program, args),
  );
  await testbed.verify();
  const writes = await testbed.writes();
  if (writes !== testbed.manifests().length) throw new Error(`${name} made ${writes} writes, not one for each object.`);
  return { applied: (appliedAt - start) / 1000, ended: (returnedAt - start) / 1000 };
}

/** Times `agent --once`. The hub runs before the clock starts. */
export async function agentOnce(testbed: Testbed) {
  const { hub, agent } = await setUpFleet(testbed);
  await testbed.forge.commit(testbed.files());
  await testbed.forge.push();
  await testbed.processes.run('hub', process.execPath, [...hub, '--once']);
  const times = await timeCommand(testbed, 'agent', process.execPath, [...agent, '--once']);
  if (!(await isReported(testbed))) throw new Error('The agent did not report every Work as applied.');
  return times;
}

/** Times `kubectl apply` of one local file, with a warm discovery cache. */
export async function kubectlApply(testbed: Testbed) {
  const [{ kubectl }, file] = [await findPrograms(), join(testbed.dir, 'all.yaml')];
  await writeFile(file, yamlOf(testbed.manifests()));
  const common = [`--kubeconfig=${testbed.kubeconfig}`, `--cache-dir=${join(testbed.dir, 'kubectl-cache')}`];
  await testbed.processes.run('kubectl', kubectl, [...common, 'api-resources']);
  return timeCommand(testbed, 'kubectl', kubectl, [
    ...common,
    'apply',
    '--server-side',
    '--validate=false',
    '-f',
    file,
  ]);
}

/** Times plain server-side applies of prepared JSON bodies, 16 at a time, Namespaces first. */
export async function rawApplies(testbed: Testbed) {
  const stages = [true, false].map((isFirst) =>
    testbed
      .manifests()
      .filter(({ kind }) => (kind === 'Namespace') === isFirst)
      .map((manifest) => ({ path: pathOf(manifest), body: JSON.stringify(manifest) })),
  );
  const file = join(testbed.dir, 'requests.json');
  await writeFile(file, JSON.stringify({ ...testbed.access, stages }));
  return timeCommand(testbed, 'raw', process.execPath, [
    fileURLToPath(new URL('raw-applies.js', import.meta.url)),
    file,
  ]);
}
