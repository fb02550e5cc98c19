import { join, posix, relative, resolve, sep } from 'node:path';
import git from 'isomorphic-git';
import type { FleetReader } from '../../../fleet/fleet-reader.js';
import type { FleetState } from '../../../fleet/fleet-state.js';
import { type LoadedSource, loadSource } from '../../../fleet/loading.js';
import type { Oid } from '../../../git/objects/codec.js';
import { readDirectory } from '../../../source/directory.js';
import { cloneRoot } from '../../../source/files/work-tree.js';
import { HEARTBEAT_REFS } from '../../../state/refs.js';
import type { PlanInputs } from '../plan.js';
import { refusalOf } from '../refusal.js';
import type { PlanItem } from '../types.js';
import { LocalClone } from './local-clone.js';
import { mergeOnto } from './merge.js';

export interface PlanRequest {
  readonly dir: string;
  /** Absent means the files in `dir`. */
  readonly ref?: string;
  readonly branch: string;
  /** The source's folder in the repository. Absent means where `dir` is in its clone. */
  readonly path?: string;
}

const usable = ({ pinned, diagnostics }: Awaited<ReturnType<FleetReader['source']>>): LoadedSource => ({
  usable: pinned,
  diagnostics,
});

const doubt = (reason: string, message: string): PlanItem => ({ clusters: [], reason, message });

/** Where the source is in the repository, and where on this disk. */
export function locateSource({ dir, path }: PlanRequest): { path: string; folder: string } {
  const root = cloneRoot(dir);
  const inClone = root && relative(root, resolve(dir)).replaceAll(sep, '/');
  const inRepository = posix.join('.', path ?? inClone ?? '.');
  return { path: inRepository, folder: inClone === '' ? join(dir, inRepository) : dir };
}

/** Reads all that a plan is made from. */
export async function readPlanInputs(reader: FleetReader, proposal: PlanRequest): Promise<Omit<PlanInputs, 'now'>> {
  const { dir, ref, branch } = proposal;
  const { path, folder } = locateSource(proposal);
  const clone = LocalClone.around(dir, reader.store);
  // The files are parsed while the host is packing. A fault of the repository is told first.
  const written = ref === undefined ? readDirectory(folder).then(loadSource) : undefined;
  written?.catch(() => undefined);
  const state = await reader.read([`refs/heads/${branch}`, HEARTBEAT_REFS]);
  const tip = state.refs.get(`refs/heads/${branch}`);
  const { doubts, ...baseline } = await currentSource(reader, state, { tip, branch, path });

  if (written) {
    if (clone && tip !== undefined && !(await contains(clone, tip))) {
      const message = `The working tree lacks the newest commit of ${branch}, so it is planned as undoing what came since. Pull, or plan with --ref HEAD`;
      doubts.push(doubt('Outdated', message));
    }
    return { state, ...baseline, proposed: await written, doubts };
  }
  if (!clone || ref === undefined) throw new Error(`--ref needs a clone to merge in, and ${dir} is in none.`);
  if (tip === undefined)
    throw new Error(`${reader.remote.url} has no branch "${branch}". Name the source branch with --branch.`);
  const merged = await mergeOnto({ clone, reader, ref, branch, tip });
  await clone.load(merged);
  return { state, ...baseline, proposed: usable(await reader.sourceAt(merged, path)), doubts };
}

interface Baseline extends Pick<PlanInputs, 'current' | 'refusal'> {
  readonly doubts: PlanItem[];
}

/** As the hub chooses: the branch's tip if the hub takes that, or else the last source that it took. */
async function currentSource(
  reader: FleetReader,
  { ledger }: FleetState,
  { tip, branch, path }: { tip: Oid | undefined; branch: string; path: string },
): Promise<Baseline> {
  const pin = ledger?.source;
  if (!pin) return { doubts: [] };
  const decided = async (...doubts: PlanItem[]): Promise<Baseline> => ({
    current: usable(await reader.source(pin)),
    doubts,
  });
  if (tip === undefined)
    return decided(
      doubt(
        'NoBranch',
        `There is no branch ${branch}, so the comparison is with the hub's last source. Check --branch`,
      ),
    );
  if (tip === pin.commit) {
    const [atPath, inForce] = [await reader.sourceAt(tip, path), await reader.source(pin)];
    const isUnknown = atPath.diagnostics.some(({ transient }) => transient);
    if (isUnknown || atPath.pinned?.pin.tree === inForce.pinned?.pin.tree) return decided();
    return decided(doubt('OtherPath', `The hub reads another folder of the repository than "${path}". Check --path`));
  }
  const newest = await reader.sourceAt(tip, path);
  const refusal = refusalOf({ branch, tip, errors: newest.pinned ? [] : newest.diagnostics }, ledger.refused);
  if (newest.pinned && refusal?.commit !== tip) return { current: usable(newest), refusal, doubts: [] };
  const message = `The hub refuses the newest commit of ${branch}, so the comparison is with the last one that it could read`;
  return { ...(await decided(doubt('Refused', message))), refusal };
}

/** Whether HEAD descends from a commit. Where the history cannot tell, it gets the benefit of the doubt. */
async function contains(clone: LocalClone, commit: Oid): Promise<boolean> {
  const head = await clone.resolve('HEAD');
  if (head === undefined || head === commit || clone.shallow) return true;
  if (!(await clone.has(commit))) return false;
  return git.isDescendent({ ...clone.access, oid: head, ancestor: commit, depth: -1 }).catch(() => true);
}
