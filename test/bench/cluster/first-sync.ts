import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findPrograms } from '../../../src/sandbox/programs.js';
import { yamlOf } from '../../support/manifests.js';
import { isReported, setUpFleet } from './gitmada.js';
import type { Testbed } from './testbed.js';
import { pathOf } from './workload.js';

/** Seconds from the start of a process until the watch has shown every object, and until the process has ended. */
async function timeCommand(arena: Testbed, name: string, program: string, args: readonly string[]) {
  const { start, appliedAt, returnedAt } = await arena.time(arena.manifests(), () =>
    arena.processes.run(name, program, args),
  );
  await arena.verify();
  const writes = await arena.writes();
  if (writes !== arena.manifests().length) throw new Error(`${name} made ${writes} writes, not one for each object.`);
  return { applied: (appliedAt - start) / 1000, ended: (returnedAt - start) / 1000 };
}

/** The hub has run before the clock starts. */
export async function agentOnce(arena: Testbed) {
  const { hub, agent } = await setUpFleet(arena);
  await arena.forge.commit(arena.files());
  await arena.forge.push();
  await arena.processes.run('hub', process.execPath, [...hub, '--once']);
  const times = await timeCommand(arena, 'agent', process.execPath, [...agent, '--once']);
  if (!(await isReported(arena))) throw new Error('The agent did not report every Work as applied.');
  return times;
}

/** From one local file, with its cache of the cluster's APIs filled. */
export async function kubectlApply(arena: Testbed) {
  const [{ kubectl }, file] = [await findPrograms(), join(arena.dir, 'all.yaml')];
  await writeFile(file, yamlOf(arena.manifests()));
  const common = [`--kubeconfig=${arena.kubeconfig}`, `--cache-dir=${join(arena.dir, 'kubectl-cache')}`];
  await arena.processes.run('kubectl', kubectl, [...common, 'api-resources']);
  return timeCommand(arena, 'kubectl', kubectl, [...common, 'apply', '--server-side', '--validate=false', '-f', file]);
}

/** Bodies that are already JSON, 16 at a time, Namespaces first. */
export async function rawApplies(arena: Testbed) {
  const stages = [true, false].map((isFirst) =>
    arena
      .manifests()
      .filter(({ kind }) => (kind === 'Namespace') === isFirst)
      .map((manifest) => ({ path: pathOf(manifest), body: JSON.stringify(manifest) })),
  );
  const file = join(arena.dir, 'requests.json');
  await writeFile(file, JSON.stringify({ ...arena.access, stages }));
  return timeCommand(arena, 'raw', process.execPath, [fileURLToPath(new URL('raw-applies.js', import.meta.url)), file]);
}
