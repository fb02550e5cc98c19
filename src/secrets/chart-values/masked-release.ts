import type { Manifest, ResourceRef } from '../../api/kubernetes/identity.js';
import type { Token } from '../../api/protocol/secrets.js';
import type { Source } from '../../api/source/source.js';
import type { Json } from '../../base/json.js';

/** A render of a Chart whose output holds tokens. Only the hub, which has a key, can get the values behind them. */
export interface MaskedRelease {
  readonly isUpgrade: boolean;
  readonly usesLookup: boolean;
  readonly hasGenerated: boolean;
  /** The tokens in hooks that Helm applies only in an install. */
  readonly installOnly?: ReadonlySet<Token>;
  /** Runs Helm once, with real values. Each call generates new ones, unless the chart looks them up. */
  readonly render: (request: RealRenderRequest) => Promise<RealRender | Failure>;
}

/** Finds the render of a Chart that has a values id. Undefined if none of the sources has it any more. */
export type FindRelease = (
  sources: readonly Source[],
  wanted: { readonly chart: string; readonly cluster: string; readonly id: string },
) => Promise<MaskedRelease | Failure | undefined>;

export interface RealRenderRequest {
  readonly isUpgrade: boolean;
  /** What `lookup` finds. These hold real values. */
  readonly previous: readonly Manifest[];
}

/** A token's real value, and where the chart renders it. */
export interface RealField {
  readonly token: Token;
  /** With the release's namespace, if the chart names none. */
  readonly object: ResourceRef;
  readonly pointer: string;
  /** As the API server gets it: base64 in a Secret's `data`. */
  readonly value: Json;
}

export interface RealRender {
  /** One for each token of the masked output. */
  readonly fields: readonly RealField[];
  /**
   * A digest of the chart's files and the decrypted values. Unlike the values id, it depends on no key or capability.
   * It comes from plaintext, so it is stored only encrypted.
   */
  readonly inputs: string;
}

export interface Failure {
  /** A sentence for the ledger and the log. It holds no value. */
  readonly failure: string;
}
