import { type Diagnostic, errorAt, hasErrors } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { FleetState, PinnedSource } from '../../fleet/fleet-state.js';
import type { HubAgeKeys } from '../../secrets/keys.js';
import type { Signing } from '../signing.js';

const REFUSAL_DIAGNOSTICS = 20;
/** A message may quote the source, and a refused commit must not make the ledger large. */
const LONGEST_MESSAGE = 4000;

interface SourceSearch {
  readonly reader: FleetReader;
  readonly signing: Signing;
  readonly keys: HubAgeKeys;
  readonly branch: string;
  readonly path: string;
}

export interface SourceChoice {
  readonly pinned?: PinnedSource;
  readonly refused?: Ledger['refused'];
  readonly diagnostics: readonly Diagnostic[];
}

/** The tip of the source branch if it can be read whole, and otherwise the last commit that could. */
export async function chooseSource(
  { refs, ledger }: FleetState,
  { reader, signing, keys, branch, path }: SourceSearch,
): Promise<SourceChoice> {
  const commit = refs.get(`refs/heads/${branch}`);
  const faults = commit
    ? signing.checkSource(commit)
    : [
        errorAt(
          undefined,
          'MissingBranch',
          `${reader.remote.url} has no branch "${branch}". Push it, or check --branch.`,
        ),
      ];
  // A commit that is not trusted is not even read: reading it runs Helm and Kustomize.
  const read =
    commit && faults.length === 0 ? await reader.sourceAt(commit, path) : { pinned: undefined, diagnostics: faults };
  const locked = read.pinned ? await keys.check(read.pinned.source) : [];
  const tip = { pinned: read.pinned, diagnostics: [...locked, ...read.diagnostics] };
  // A source that is already in force stays so, or a hub without the key would contend with one that has it.
  const isInForce = commit === ledger?.source?.commit || tip.pinned?.pin.tree === ledger?.source?.tree;
  if (tip.pinned && (locked.length === 0 || isInForce)) return tip;
  return refuseTip({ commit, diagnostics: tip.diagnostics }, ledger, reader, branch);
}

/** Falls back on the source that the ledger was decided from, and records why. */
export async function refuseTip(
  tip: NonNullable<Ledger['refused']>,
  ledger: Ledger | undefined,
  reader: FleetReader,
  branch: string,
): Promise<SourceChoice> {
  const refused = {
    commit: tip.commit,
    diagnostics: tip.diagnostics
      .filter((each) => hasErrors([each]))
      .slice(0, REFUSAL_DIAGNOSTICS)
      .map(({ transient, ...stored }) => ({ ...stored, message: stored.message.slice(0, LONGEST_MESSAGE) })),
  };
  const pinned = ledger?.source && (await reader.source(ledger.source)).pinned;
  const outcome = pinned ? `The fleet stays on ${pinned.pin.commit.slice(0, 10)}` : 'Nothing is decided';
  const notice = errorAt(
    undefined,
    'SourceRefused',
    `The tip of ${branch} is refused. ${outcome} until that is fixed.`,
  );
  return { pinned, refused, diagnostics: [...tip.diagnostics, notice] };
}
