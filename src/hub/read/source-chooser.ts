import { FleetContext, worksOnBranches } from '../../fleet/load-context.js';
import type { Clock } from '../../runtime/clock.js';
import type { HubAgeKeys } from '../../secrets/keys.js';
import { LEDGER_REF } from '../../state/refs.js';
import type { BackgroundWork } from '../background-work.js';
import { BackgroundLoads } from './background-loads.js';
import type { HubSnapshot } from './consistent-reader.js';
import { type SourceChoice, type SourceChoiceOptions, chooseSource, keepSource } from './source-choice.js';
import { readWorkBranches } from './starting-ledger.js';

interface ChooserOptions extends Omit<SourceChoiceOptions, 'fleet' | 'ageKeys'> {
  readonly clock: Clock;
  /** Without this, a step waits for its load. */
  readonly background?: BackgroundWork;
}

/** Gives each step of the hub its source. While a load is slow, that is the ledger's source, so that failover goes on. */
export class SourceChooser {
  readonly #loads?: BackgroundLoads<SourceChoice>;
  #hasLoaded = false;

  constructor(private readonly options: ChooserOptions) {
    this.#loads = options.background && new BackgroundLoads(options.background, options.clock);
  }

  async choose({ state, tips, contradiction }: HubSnapshot, ageKeys: HubAgeKeys): Promise<SourceChoice> {
    const { reader, signing, branch, clock } = this.options;
    const { ledger, refs } = state;
    const recovered = contradiction ? worksOnBranches(readWorkBranches(tips, reader.store)) : undefined;
    const fleet = new FleetContext(state, clock.now(), recovered);
    const tip = refs.get(`refs/heads/${branch}`);
    const load = (commit: typeof tip): Promise<SourceChoice> =>
      chooseSource(commit, ledger, { ...this.options, fleet, ageKeys });
    if (/* mutant: waits-for-load */ !this.#loads || !ledger?.source || contradiction) return load(tip);

    // A first load parses every file, which can take seconds. Two at once would both do that.
    if (!this.#hasLoaded) {
      this.#hasLoaded = true;
      if (tip === ledger.source.commit && !fleet.hasChartWorks && !ledger.builds) return load(tip);
      await reader.source(ledger.source);
    }
    const loaded = await this.#loads.next({
      tip,
      lineage: /* mutant: load-lineage */ [
        ledger.fleetId,
        ledger.epoch,
        ledger.source.commit,
        ledger.refused?.commit,
      ].join(),
      basis: [ageKeys.id, signing.id, ledger.builds && fleet.worksKey].join(),
      load,
      pin: (commit) => reader.store.pin([commit, refs.get(LEDGER_REF)].flatMap((each) => each ?? [])),
      take: ({ pinned }) => pinned && reader.sources.restore(pinned),
    });
    if (!loaded) return keepSource(ledger, reader, branch);
    return loaded.isFresh ? loaded.result : { ...loaded.result, isOutdated: true };
  }
}
