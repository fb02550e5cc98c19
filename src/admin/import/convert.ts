import type { Diagnostic } from '../../api/diagnostics.js';
import type { Tool } from '../../api/kubernetes/other-tools.js';
import { importArgoCd } from './argocd/import.js';
import { Findings } from './findings.js';
import { importFleet } from './fleet/import.js';
import { importFlux } from './flux/import.js';
import { Programs } from './read/programs.js';
import type { Repository } from './read/repository.js';
import { type NewSource, writeSource } from './write/source.js';

const TOOLS = {
  flux: { read: importFlux, localCluster: 'default' },
  argocd: { read: importArgoCd, localCluster: 'in-cluster' },
  fleet: { read: importFleet, localCluster: 'local' },
};

export interface Conversion extends NewSource {
  readonly clusters: readonly string[];
  /** All that was not converted, at its place in the old repository. */
  readonly findings: readonly Diagnostic[];
}

/** Converts a repository in memory. It runs Kustomize and Helm, and uses no network. */
export async function convert(
  tool: Tool,
  repository: Repository,
  options: { cluster?: string; env: NodeJS.ProcessEnv },
): Promise<Conversion> {
  const { read, localCluster } = TOOLS[tool];
  const context = {
    tool,
    repository,
    programs: new Programs(options.env),
    findings: new Findings(),
    localCluster: options.cluster ?? localCluster,
  };
  const imported = await read(context);
  const source = await writeSource(context, imported);
  return { ...source, clusters: imported.clusters.map(({ name }) => name).sort(), findings: context.findings.all };
}
