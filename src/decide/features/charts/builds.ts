import type { Ledger } from '../../../api/ledger/ledger.js';
import { type Builds, sameBuilds } from '../../../api/source/builds.js';
import { readBuilds, writeBuilds } from '../../../state/build-folders.js';
import { type LedgerSection, noTimes, sameEntries } from '../../ledger/section.js';
import type { DecisionInputs } from '../../model/inputs.js';
import type { StageEffects } from '../../model/stage.js';

declare module '../../../api/ledger/ledger.js' {
  interface Ledger {
    /** By git tree: what Helm and Kustomize made of each source that the ledger holds. */
    readonly builds?: ReadonlyMap<string, Builds>;
  }
}

/** Keeps the builds of the source and of `pastTrees`, and drops all others. */
export function recordBuilds(
  { source, pin, pastSources, ledger }: DecisionInputs,
  pastTrees: readonly string[],
): StageEffects {
  const builds = new Map<string, Builds>();
  for (const tree of pin ? [pin.tree, ...pastTrees] : []) {
    const loaded = tree === pin?.tree ? source : pastSources?.get(tree);
    const own = loaded?.builds ?? ledger.builds?.get(tree);
    if (own) builds.set(tree, own);
  }
  return { records: { builds: builds.size > 0 ? builds : undefined } };
}

/** Recovery leaves this empty. The hub then renders again, and tells from the Works which render each cluster has. */
export const buildsSection: LedgerSection<Ledger['builds']> = {
  empty: () => undefined,
  equal: sameEntries(sameBuilds),
  storage: { write: (builds, store) => ({ folders: writeBuilds(store, builds) }), read: readBuilds },
  recover: () => undefined,
  shiftTimes: noTimes,
};
