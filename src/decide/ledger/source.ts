// The sections that are copied from the source. Recovery leaves them empty, because the next decision sets them again.
import { z } from 'zod';
import type { Ledger } from '../../api/ledger/ledger.js';
import { AGENT_OPERATIONS } from '../../api/source/rules.js';
import { sameJson } from '../../base/json.js';
import { folderEntry, stored } from '../../state/ledger-storage.js';
import { rulesSchema } from '../../state/shared-schemas.js';
import type { DecisionInputs } from '../model/inputs.js';
import type { StageEffects } from '../model/stage.js';
import { type LedgerSection, noTimes } from './section.js';

export function recordSource({ pin, refused, source }: DecisionInputs): StageEffects {
  const rules = source.rules
    .filter(({ operation }) => AGENT_OPERATIONS.includes(operation))
    .map(({ location, ...rule }) => rule);
  return { records: { source: pin, refused, rules: rules.length > 0 ? rules : undefined } };
}

const COPIED = { empty: () => undefined, equal: sameJson, recover: () => undefined, shiftTimes: noTimes };

export const sourceSection: LedgerSection<Ledger['source']> = {
  ...COPIED,
  storage: {
    headerSchema: z.object({ commit: z.string(), tree: stored.oid }).optional(),
    // The ledger's own tree includes the source's, so that the files survive a force-push of the source branch.
    write: (pin) => ({ folders: pin ? [folderEntry('source', pin.tree)] : [] }),
  },
};

const diagnosticSchema = z.object({
  severity: z.enum(['error', 'warning']),
  code: z.string(),
  message: z.string(),
  file: stored.text,
  line: stored.count.optional(),
});

export const refusedSection: LedgerSection<Ledger['refused']> = {
  ...COPIED,
  storage: { headerSchema: z.object({ commit: stored.text, diagnostics: z.array(diagnosticSchema) }).optional() },
};

export const rulesSection: LedgerSection<Ledger['rules']> = {
  ...COPIED,
  storage: { headerSchema: rulesSchema.optional() },
};
