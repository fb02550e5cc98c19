import fs from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join, relative, sep } from 'node:path';
import git from 'isomorphic-git';
import { clusterText } from '../../admin/joining/cluster-files.js';
import { setUpHub } from '../../admin/joining/hub-setup.js';
import { HUB_KEYS_FILE } from '../../admin/joining/key-store.js';
import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import { stateRepoProblem } from '../../api/protocol/cluster-access.js';
import { shellWord } from '../../base/shell.js';
import { UsageError } from '../../base/usage-error.js';
import { loadSource } from '../../fleet/loading.js';
import type { ForgeKind } from '../../forge/address.js';
import { workflowFiles } from '../../forge/workflows/files.js';
import { readDirectory } from '../../source/directory.js';
import { cloneRoot } from '../../source/files/work-tree.js';
import { formatDiagnostics, say } from '../output.js';

export interface InitFlags {
  readonly clusters?: string[];
  readonly forge?: ForgeKind;
  readonly branch: string;
  readonly installFrom?: string;
  readonly stateRepo?: string;
  readonly keysDir?: string;
  readonly unsigned?: boolean;
}

const fleetText = (stateRepo: string | undefined): string => `# Settings for the whole fleet.
apiVersion: ${API_VERSIONS.gitmada}
kind: Fleet
metadata:
  name: fleet
spec:
  # Where work and status go. With a repository of their own, agents need no access to this one.
  ${stateRepo ? `stateRepo: ${JSON.stringify(stateRepo)}` : '# stateRepo: https://git.example.com/ops/fleet-state.git'}
  # A commit that deletes more than this of a cluster's resources waits for "gitmada approve".
  deletionBudget:
    percent: 25
    minimum: 10
`;

const SAMPLE = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels: { app: hello }
  template:
    metadata:
      labels: { app: hello }
    spec:
      containers:
        - name: web
          image: nginx:1.27
---
apiVersion: ${API_VERSIONS.policy}
kind: PropagationPolicy
metadata:
  name: hello
spec:
  resourceSelectors:
    - { apiVersion: apps/v1, kind: Deployment, name: hello }
  placement:
    # Shares the replicas among all clusters. With Duplicated, each would get them all.
    replicaScheduling:
      replicaSchedulingType: Divided
`;

/** Adds what the folder lacks. One that has manifests already gets no sample. */
export async function init(dir: string, flags: InitFlags): Promise<void> {
  const { forge, branch, installFrom, stateRepo, keysDir } = flags;
  const fault = stateRepo === undefined ? undefined : stateRepoProblem(stateRepo);
  if (fault) throw new UsageError(`--state-repo ${fault}`);
  const top = cloneRoot(dir);
  const path = relative(top ?? dir, dir).replaceAll(sep, '/');
  const workflows = forge ? workflowFiles(forge, { branch, path: path || '.', installFrom }) : [];
  // If it is there but is no folder, reading it says so.
  if (!fs.existsSync(dir)) await mkdir(dir, { recursive: true });
  const { usable, diagnostics } = await loadSource(await readDirectory(dir));
  if (!usable) {
    process.stderr.write(formatDiagnostics(diagnostics, dir));
    throw new Error(
      `${dir} has files that cannot be read. Mend them, or list them in .gitmadaignore. Nothing was written.`,
    );
  }
  const { clusters, templates, policies, fleet } = usable.source;
  if (stateRepo !== undefined && stateRepo !== fleet.stateRepo) {
    const file = join(dir, fleet.location?.file ?? 'fleet.yaml');
    if (fs.existsSync(file))
      throw new Error(`${file} is there already. Set spec.stateRepo in the Fleet yourself. Nothing was written.`);
  }
  const names = flags.clusters ?? (clusters.length > 0 ? [] : ['member-1', 'member-2']);
  const files = new Map(
    names
      .filter((name) => !clusters.some((known) => known.name === name))
      .map((name) => [`clusters/${name}.yaml`, clusterText(name)]),
  );
  const isEmpty = clusters.length + templates.size + policies.length === 0;
  if (fleet.location === undefined && (isEmpty || stateRepo)) files.set('fleet.yaml', fleetText(stateRepo));
  if (isEmpty) files.set('apps/hello.yaml', SAMPLE);
  const needsKeys = !flags.unsigned && !fs.existsSync(join(dir, HUB_KEYS_FILE));
  const setup = needsKeys ? await setUpHub(dir, { keysDir, branch, path: path || '.' }) : undefined;
  for (const [name, text] of setup?.files ?? []) files.set(name, text);
  // A forge looks for workflows at the top of the repository.
  for (const [name, text] of workflows) files.set(join(relative(dir, top ?? dir), name), text);

  for (const [name, text] of files) {
    const file = join(dir, name);
    await mkdir(dirname(file), { recursive: true });
    if (fs.existsSync(file)) {
      say(`${file} is there already, and was left alone.`);
      continue;
    }
    await writeFile(file, text, { flag: 'wx' });
    process.stdout.write(`${file}\n`);
  }
  if (files.size === 0) return say(`${dir} is a source already. Nothing was written.`);

  if (top === undefined) await git.init({ fs, dir, defaultBranch: branch });
  if (forge) sayForgeSteps(forge, flags, setup !== undefined);
  for (const note of setup?.notes ?? []) say(note);
  if (setup && (stateRepo ?? fleet.stateRepo) === undefined)
    say(
      "In production, give state a repository of its own (the Fleet's spec.stateRepo), so that no agent can write the source.",
    );
  // Without --path, the hub would take every manifest in the repository for part of the fleet.
  const hub = `gitmada hub${branch === 'main' ? '' : ` --branch ${shellWord(branch)}`}${path && ` --path ${shellWord(path)}`}`;
  say(
    `Next: check it with "gitmada validate ${shellWord(dir)}", commit it, and run "${hub}" and one "gitmada agent" per cluster.`,
  );
}

function sayForgeSteps(forge: ForgeKind, { branch, installFrom }: InitFlags, hasNewKeys: boolean): void {
  if (forge === 'gitlab')
    return say('Have .gitlab-ci.yml include .gitlab/gitmada.yml, and set the variables that it lists.');
  if (installFrom === undefined)
    say("Set the repository's variable GITMADA_PACKAGE to the URL of a gitmada repository or tarball.");
  if (branch !== 'main')
    say(
      `A schedule runs only from the default branch. Unless that is ${branch}, commit .${forge}/workflows/gitmada-hub.yaml to both.`,
    );
  if (hasNewKeys)
    say("For the hub's job, put the text of its keys in the secrets GITMADA_HUB_SIGNING_KEY and GITMADA_HUB_AGE_KEY.");
}
