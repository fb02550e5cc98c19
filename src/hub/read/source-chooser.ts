import type { Ledger, SourcePin } from '../../api/ledger/ledger.js';
import { FleetContext, worksOnBranches } from '../../fleet/load-context.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import type { HubAgeKeys } from '../../secrets/keys.js';
import { LEDGER_REF } from '../../state/refs.js';
import type { BackgroundWork } from '../background-work.js';
import { BackgroundLoads } from './background-loads.js';
import type { HubSnapshot } from './consistent-reader.js';
import { type SourceChoice, type SourceChoiceOptions, chooseSource, keepSource } from './source-choice.js';
import { readWorkBranches } from './starting-ledger.js';

interface ChooserOptions extends Omit<SourceChoiceOptions, 'fleet' | 'ageKeys'> {
  readonly clock: Clock;
  readonly logger: Logger;
  /** Without this, a step waits for its load. */
  readonly background?: BackgroundWork;
}

/** Gives each step of the hub its source. While a load is slow, that is the ledger's source, so that failover goes on. */
export class SourceChooser {
  readonly #loads?: BackgroundLoads<SourceChoice>;
  #hasLoaded = false;
  #announced?: string;

  constructor(private readonly options: ChooserOptions) {
    this.#loads = options.background && new BackgroundLoads(options.background, options.clock);
  }

  async choose({ state, tips, contradiction }: HubSnapshot, ageKeys: HubAgeKeys): Promise<SourceChoice> {
    const { reader, signing, branch, clock, logger } = this.options;
    const { ledger, refs } = state;
    const recovered = contradiction ? worksOnBranches(readWorkBranches(tips, reader.store)) : undefined;
    const fleet = new FleetContext(state, clock.now(), recovered);
    const tip = refs.get(`refs/heads/${branch}`);
    const load = (commit: typeof tip): Promise<SourceChoice> =>
      chooseSource(commit, ledger, { ...this.options, fleet, ageKeys });
    if (/* mutant: waits-for-load */ !this.#loads || !ledger?.source || contradiction) return load(tip);

    if (await this.#isFirstAndQuick(ledger, ledger.source, tip, fleet)) return load(tip);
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
    if (!loaded) {
      if (tip !== this.#announced) logger.info({ commit: tip }, 'Building the source in the background');
      this.#announced = tip;
      return keepSource(ledger, reader, branch);
    }
    return loaded.isFresh ? loaded.result : { ...loaded.result, isOutdated: true };
  }

  /**
   * A first load parses every file, which can take seconds, and two at once would both do that. So load the ledger's
   * source first, unless the tip is that very source and has nothing to build.
   */
  async #isFirstAndQuick(
    ledger: Ledger,
    pin: SourcePin,
    tip: string | undefined,
    fleet: FleetContext,
  ): Promise<boolean> {
    if (this.#hasLoaded) return false;
    this.#hasLoaded = true;
    if (tip === pin.commit && !fleet.hasChartWorks && !ledger.builds) return true;
    await this.options.reader.source(pin);
    return false;
  }
}
