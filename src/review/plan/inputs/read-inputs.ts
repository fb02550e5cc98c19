import { join, posix, relative, resolve, sep } from 'node:path';
import git from 'isomorphic-git';
import type { Ledger } from '../../../api/ledger/ledger.js';
import type { FleetReader } from '../../../fleet/fleet-reader.js';
import { FleetContext } from '../../../fleet/load-context.js';
import type { LoadedSource } from '../../../fleet/loading.js';
import type { Oid } from '../../../git/objects/codec.js';
import { readDirectory } from '../../../source/directory.js';
import { cloneRoot } from '../../../source/files/work-tree.js';
import { HEARTBEAT_REFS } from '../../../state/refs.js';
import type { PlanInputs } from '../plan.js';
import { refusalOf } from '../refusal.js';
import type { PlanItem } from '../types.js';
import { withCommittedLineEndings } from './line-endings.js';
import { LocalClone } from './local-clone.js';
import { mergeOnto } from './merge.js';

export interface PlanRequest {
  readonly dir: string;
  /** The ref to merge onto the source branch. Without it, the files in `dir` are planned as they are. */
  readonly ref?: string;
  readonly branch: string;
  /** The source's folder within the repository. Default: the position of `dir` within its clone. */
  readonly path?: string;
}

const usable = ({ pinned, diagnostics }: Awaited<ReturnType<FleetReader['source']>>): LoadedSource => ({
  usable: pinned,
  diagnostics,
});

const caveat = (reason: string, message: string): PlanItem => ({ clusters: [], reason, message });

function placeInClone(dir: string): string | undefined {
  const root = cloneRoot(dir);
  return root && relative(root, resolve(dir)).replaceAll(sep, '/');
}

/** Returns the source's `path` within the repository, and its `folder` on this machine. */
export function locateSource({ dir, path }: PlanRequest): { path: string; folder: string } {
  const inClone = placeInClone(dir);
  const inRepository = posix.join('.', path ?? inClone ?? '.');
  return { path: inRepository, folder: inClone === '' ? join(dir, inRepository) : dir };
}

/** Reads the fleet's state, the source that the hub uses now, and the proposed source. */
export async function readPlanInputs(reader: FleetReader, request: PlanRequest): Promise<Omit<PlanInputs, 'now'>> {
  const { dir, ref, branch } = request;
  const { path, folder } = locateSource(request);
  const clone = LocalClone.around(dir, reader.store);
  // List the local files while the fetch below is under way. The empty catch delays their error until after the fetch,
  // so that a problem with the repository is reported first.
  const fromWorkTree = ref === undefined ? readDirectory(folder) : undefined;
  fromWorkTree?.catch(() => undefined);
  const state = await reader.read([`refs/heads/${branch}`, HEARTBEAT_REFS]);
  const tip = state.refs.get(`refs/heads/${branch}`);
  const fleet = new FleetContext(state, Date.now());
  const { caveats, ...baseline } = await currentSource(reader, fleet, { tip, branch, path });

  if (fromWorkTree) {
    if (clone && tip !== undefined && !(await contains(clone, tip))) {
      const message = `The working tree lacks the newest commit of ${branch}, so the plan shows the missing commits as being undone. Pull, or plan with --ref HEAD`;
      caveats.push(caveat('Outdated', message));
    }
    const onDisk = await fromWorkTree;
    const files = clone ? await withCommittedLineEndings(onDisk, clone, placeInClone(folder) ?? '') : onDisk;
    return { state, ...baseline, proposed: await reader.sources.inFiles(files, fleet), caveats };
  }
  if (!clone || ref === undefined)
    throw new Error(
      `--ref needs a clone to merge in, and ${dir} is in none. Run the command in a git clone, or leave out --ref.`,
    );
  if (tip === undefined)
    throw new Error(`${reader.remote.url} has no branch "${branch}". Name the source branch with --branch.`);
  const merged = await mergeOnto({ clone, reader, ref, branch, tip });
  await clone.load(merged);
  return { state, ...baseline, proposed: usable(await reader.sourceAt(merged, path, fleet)), caveats };
}

interface Baseline extends Pick<PlanInputs, 'current' | 'refusal'> {
  readonly caveats: PlanItem[];
}

/**
 * The source to compare against, chosen as the hub does: the branch's tip if the hub accepts it, or else the last
 * source that the hub accepted.
 */
async function currentSource(
  reader: FleetReader,
  fleet: FleetContext,
  { tip, branch, path }: { tip: Oid | undefined; branch: string; path: string },
): Promise<Baseline> {
  const { ledger } = fleet;
  const pin = ledger?.source;
  if (!pin) return { caveats: [] };
  const lastAccepted = async (...caveats: PlanItem[]): Promise<Baseline> => ({
    current: usable(await reader.source(pin)),
    caveats,
  });
  if (tip === undefined)
    return lastAccepted(
      caveat(
        'NoBranch',
        `There is no branch ${branch}, so the comparison is with the hub's last source. Check --branch`,
      ),
    );
  if (tip === pin.commit) {
    if (await isSameFolder(reader, pin, path, fleet)) return lastAccepted();
    return lastAccepted(
      caveat('OtherPath', `The hub reads another folder of the repository than "${path}". Check --path`),
    );
  }
  const newest = await reader.sourceAt(tip, path, fleet);
  const refusal = refusalOf({ branch, tip, errors: newest.pinned ? [] : newest.diagnostics }, ledger.refused);
  if (newest.pinned && refusal?.commit !== tip) return { current: usable(newest), refusal, caveats: [] };
  const message = `The hub refuses the newest commit of ${branch}, so the comparison is with the last commit that the hub accepted`;
  return { ...(await lastAccepted(caveat('Refused', message))), refusal };
}

/**
 * Whether `path` is the folder that the hub reads. Returns true if a transient error, such as a missing Helm, prevents
 * the comparison, so that the plan gives no false warning about `--path`.
 */
async function isSameFolder(
  reader: FleetReader,
  pin: NonNullable<Ledger['source']>,
  path: string,
  fleet: FleetContext,
): Promise<boolean> {
  const [atPath, inForce] = [await reader.sourceAt(pin.commit, path, fleet), await reader.source(pin)];
  return atPath.diagnostics.some(({ transient }) => transient) || atPath.pinned?.pin.tree === inForce.pinned?.pin.tree;
}

/**
 * Whether HEAD is the commit or descends from it. True if the history cannot tell, as in a shallow clone, to avoid a
 * false warning.
 */
async function contains(clone: LocalClone, commit: Oid): Promise<boolean> {
  const head = await clone.resolve('HEAD');
  if (head === undefined || head === commit || clone.shallow) return true;
  if (!(await clone.has(commit))) return false;
  return git.isDescendent({ ...clone.access, oid: head, ancestor: commit, depth: -1 }).catch(() => true);
}
