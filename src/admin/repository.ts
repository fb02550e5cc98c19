import { resolve } from 'node:path';
import { UsageError } from '../base/usage-error.js';
import type { RepoFlags } from '../fleet/credentials/flags.js';
import { remoteFrom } from '../fleet/credentials/remotes.js';
import { FleetReader } from '../fleet/fleet-reader.js';
import { cloneRoot, originUrlOf } from '../source/files/work-tree.js';

export type OptionalRepoFlags = Omit<RepoFlags, 'repo'> & { readonly repo?: string };

/** A reader for the fleet in `--repo`, or else in the repository that `dir` belongs to. */
export async function fleetReaderFor(flags: OptionalRepoFlags, dir = '.'): Promise<FleetReader> {
  return new FleetReader(remoteFrom({ ...flags, repo: flags.repo ?? (await repositoryOf(dir)) }));
}

/** The `origin` of the clone around `dir`, or the clone itself if it has no origin. */
export async function repositoryOf(dir: string): Promise<string> {
  const root = cloneRoot(dir);
  if (root === undefined)
    throw new UsageError(`${dir} is in no git repository. Name the fleet's repository with --repo.`);
  const origin = await originUrlOf(root);
  if (origin === undefined) return root;
  return origin.startsWith('.') ? resolve(root, origin) : origin;
}
