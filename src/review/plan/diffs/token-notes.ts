import type { Token } from '../../../api/protocol/secrets.js';
import type { Source } from '../../../api/source/source.js';
import { rendersOf } from '../../../source/helm/renders.js';
import type { TokenNotes } from '../../../status/redaction.js';

const ciphertextsOf = (files: Source['encrypted'] = []): Token[] =>
  files.flatMap(({ values }) => values.flatMap((value) => ('token' in value ? value.token : [])));

/** What the renders of the proposed source say about their tokens, which the tokens themselves cannot. */
export function tokenNotesOf(before: Source | undefined, after: Source): TokenNotes {
  const known = new Set(ciphertextsOf(before?.encrypted));
  const [renewed, reencrypted] = [new Set<Token>(), new Set<Token>()];
  for (const { chart, output } of rendersOf(after)) {
    const hasNewCiphertext = ciphertextsOf(chart.encrypted).some((token) => !known.has(token));
    for (const { token, isRenewed } of output.masked?.fields ?? []) {
      if (isRenewed) renewed.add(token);
      if (hasNewCiphertext) reencrypted.add(token);
    }
  }
  return { renewed, reencrypted };
}
