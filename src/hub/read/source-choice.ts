import { type Diagnostic, errorAt, hasErrors } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { shortCommit } from '../../base/words.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { PinnedSource } from '../../fleet/fleet-state.js';
import type { FleetContext } from '../../fleet/load-context.js';
import type { SourceReadResult } from '../../fleet/source-cache.js';
import type { Oid } from '../../git/objects/codec.js';
import type { HubAgeKeys } from '../../secrets/keys.js';
import type { Signing } from '../signing.js';

/** A refused commit's errors are stored in the ledger. These limits keep them from making the ledger large. */
const MAX_STORED_ERRORS = 20;
const MAX_STORED_MESSAGE_LENGTH = 4000;

export interface SourceChoiceOptions {
  readonly fleet: FleetContext;
  readonly reader: FleetReader;
  readonly signing: Signing;
  readonly ageKeys: HubAgeKeys;
  readonly branch: string;
  readonly path: string;
}

export interface SourceChoice {
  /** The source to decide from. Absent if the tip is refused and there is no earlier source. */
  readonly pinned?: PinnedSource;
  /** Set if the tip of the source branch is refused. */
  readonly refused?: Ledger['refused'];
  readonly diagnostics: readonly Diagnostic[];
  /** The choice was made from an earlier read of the fleet, or a render has to be tried again. The next step may differ. */
  readonly isOutdated?: boolean;
}

export type UsableSourceChoice = SourceChoice & { readonly pinned: PinnedSource };

/** Chooses the tip of the source branch if it has no errors, and otherwise the source of the last decision. */
export async function chooseSource(
  commit: Oid | undefined,
  ledger: Ledger | undefined,
  options: SourceChoiceOptions,
): Promise<SourceChoice> {
  const { reader, ageKeys, branch } = options;
  const { pinned, diagnostics: loadDiagnostics } = await loadTip(commit, options);
  const decryptionErrors = pinned ? await ageKeys.check(pinned.source) : [];
  const diagnostics = [...decryptionErrors, ...loadDiagnostics];
  // The source that the ledger was already decided from is never refused for a missing age key (the key that decrypts
  // SOPS files). Otherwise a hub without the key and a hub with it would keep undoing each other's decisions.
  const isInForce = commit === ledger?.source?.commit || pinned?.pin.tree === ledger?.source?.tree;
  if (pinned && (decryptionErrors.length === 0 || isInForce)) return { pinned, diagnostics };
  return withTodaysRenders(await refuseTip({ commit, diagnostics }, ledger, reader, branch), options);
}

/** The clusters' capabilities still count while the tip is refused, unless they make the ledger's source fail too. */
async function withTodaysRenders(choice: SourceChoice, { reader, fleet }: SourceChoiceOptions): Promise<SourceChoice> {
  if (!choice.pinned) return choice;
  const { pinned, diagnostics } = await reader.sources.atPin(choice.pinned.pin, fleet);
  const isOutdated = diagnostics.some(({ transient }) => transient);
  return { ...choice, pinned: pinned && !pinned.source.unavailableCharts ? pinned : choice.pinned, isOutdated };
}

/** What to decide from while the tip is still being loaded: the ledger's source, and the ledger's verdict on the tip. */
export async function keepSource(ledger: Ledger, reader: FleetReader, branch: string): Promise<SourceChoice> {
  if (ledger.refused) return refuseTip(ledger.refused, ledger, reader, branch);
  return ledger.source ? reader.source(ledger.source) : { diagnostics: [] };
}

async function loadTip(commit: Oid | undefined, options: SourceChoiceOptions): Promise<SourceReadResult> {
  const { reader, signing, branch, path } = options;
  if (!commit) {
    const message = `${reader.remote.url} has no branch "${branch}". Push it, or check --branch.`;
    return { diagnostics: [errorAt(undefined, 'MissingBranch', message)] };
  }
  // Check the signature before loading, because loading runs Helm and Kustomize on the commit's files.
  const signatureErrors = signing.checkSource(commit);
  return signatureErrors.length > 0 ? { diagnostics: signatureErrors } : reader.sourceAt(commit, path, options.fleet);
}

/** Refuses the tip of the source branch: falls back to the ledger's source, and records the errors for `status`. */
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
      .slice(0, MAX_STORED_ERRORS)
      .map(({ transient, ...stored }) => ({ ...stored, message: stored.message.slice(0, MAX_STORED_MESSAGE_LENGTH) })),
  };
  const pinned = ledger?.source && (await reader.source(ledger.source)).pinned;
  const outcome = pinned ? `The fleet stays on ${shortCommit(pinned.pin.commit)}` : 'Nothing is decided';
  const message = `The tip of ${branch} is refused. ${outcome} until the errors in that commit are fixed.`;
  return { pinned, refused, diagnostics: [...tip.diagnostics, errorAt(undefined, 'SourceRefused', message)] };
}

/** Whether loading the same commit again could give another result, as when a Chart's repository was down. */
export function hasTransientProblem({ diagnostics, pinned, isOutdated }: UsableSourceChoice): boolean {
  return (
    isOutdated === true ||
    diagnostics.some(({ transient }) => transient) ||
    pinned.source.unavailableCharts !== undefined
  );
}
