import type { DiagnosticCode } from '../../../api/diagnostic-codes.js';
import type { TokenSort } from '../../../api/protocol/chart-tokens.js';
import type { Token } from '../../../api/protocol/secrets.js';
import type { HelmOutput } from '../run.js';

/** Helm's output with a token in each generated or encrypted field. It holds no secret, and is plain JSON. */
export interface MaskedOutput extends HelmOutput {
  /** Absent if the output has no token. */
  readonly masked?: Masked;
  /** What could not be checked or hidden. */
  readonly warnings?: readonly { readonly code: DiagnosticCode; readonly message: string }[];
  /** Encrypted values were not decrypted, so this output may be shown, but neither stored nor released. */
  readonly hasStandIns?: boolean;
}

export interface Masked {
  /**
   * A digest of the chart's files, the release's name and values, and the output. Real values that were rendered under
   * one id stay valid for as long as it does.
   */
  readonly valuesId: string;
  readonly fields: readonly MaskedField[];
  /** The chart had previous objects to look up. */
  readonly hadPrevious?: true;
}

export interface MaskedField {
  readonly token: Token;
  readonly sort: TokenSort;
  /** An index into `objects`. */
  readonly object: number;
  /** A JSON pointer. The `stringData` of a Secret with tokens is moved into its `data`. */
  readonly pointer: string;
  /** The chart draws the field in this render, and does not take it from the previous objects. */
  readonly isRenewed?: boolean;
}
