import type { Ledger } from '../api/ledger/ledger.js';
import { changesSection } from './features/changes/section.js';
import { chartValuesSection, hashKeySection } from './features/chart-values/section.js';
import { deleteHooksSection } from './features/charts/removal/section.js';
import { syncsSection } from './features/charts/sync/section.js';
import { buildsSection } from './features/charts/builds.js';
import { cronsSection } from './features/cronjobs/section.js';
import { evictionRateSection } from './features/failover/section.js';
import { rememberedSection } from './features/jobs/remembered-section.js';
import { runsSection } from './features/jobs/section.js';
import { orderingSection } from './features/ordering/section.js';
import { rolloutsSection } from './features/rollouts/section.js';
import { scalesSection } from './features/scaling/section.js';
import { bindingsSection } from './ledger/bindings.js';
import { clockSection } from './ledger/clock.js';
import { departuresSection, membersSection } from './ledger/members.js';
import { sealsSection } from './ledger/seals.js';
import type { LedgerSection, SectionName } from './ledger/section.js';
import { refusedSection, rulesSection, sourceSection } from './ledger/source.js';
import { spentSection } from './ledger/spent.js';

/**
 * Every section of the ledger. To add one, write a file like features/scaling/section.ts, which declares its field of
 * `Ledger` and everything about it, and list it here. Leave out `isRequired`: existing ledgers lack the new section.
 * The compiler refuses a field without an entry, and an entry with a part
 * missing. Recovery goes through the list in order, so a section can read those above it.
 */
const SECTIONS: { readonly [Name in SectionName]: LedgerSection<Ledger[Name]> } = {
  source: sourceSection,
  builds: buildsSection,
  refused: refusedSection,
  rules: rulesSection,
  clock: clockSection,
  spent: spentSection,
  departures: departuresSection,
  members: membersSection,
  bindings: bindingsSection,
  seals: sealsSection,
  chartValues: chartValuesSection,
  hashKey: hashKeySection,
  remembered: rememberedSection,
  runs: runsSection,
  crons: cronsSection,
  deleteHooks: deleteHooksSection,
  syncs: syncsSection,
  rollouts: rolloutsSection,
  scales: scalesSection,
  evictionsPaidAt: evictionRateSection,
  ordering: orderingSection,
  changes: changesSection,
};

export const SECTION_NAMES = Object.keys(SECTIONS) as SectionName[];

export const sectionOf = <Name extends SectionName>(name: Name): LedgerSection<Ledger[Name]> => SECTIONS[name];

/** Computes a value for every section. A section whose value is undefined is left out. */
export function mapSections(
  valueOf: <Name extends SectionName>(section: LedgerSection<Ledger[Name]>, name: Name) => Ledger[Name],
): Pick<Ledger, SectionName> {
  const entries = SECTION_NAMES.map((name) => [name, valueOf(sectionOf(name), name)] as const);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Pick<Ledger, SectionName>;
}
