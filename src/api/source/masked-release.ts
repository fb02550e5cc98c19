import type { Json } from '../../base/json.js';
import type { Manifest } from '../kubernetes/identity.js';
import type { Token } from '../protocol/secrets.js';

/** A render of a Chart whose output holds tokens. Only the hub, which has a key, can get the values behind them. */
export interface MaskedRelease {
  /** The Chart's `namespace/name`. */
  readonly chart: string;
  /** `valuesIdOf` each of its tokens. Renders that differ only in what the chart ignores have the same id. */
  readonly id: string;
  /** Whether the masked output was rendered as an upgrade. */
  readonly isUpgrade: boolean;
  readonly usesLookup: boolean;
  readonly hasGenerated: boolean;
  /** Runs Helm once, with real values. Each call generates new ones, unless the chart looks them up. */
  readonly render: (request: RealRenderRequest) => Promise<RealRender | RealRenderFailure>;
}

export interface RealRenderRequest {
  readonly isUpgrade: boolean;
  /** What `lookup` finds. These hold real values. */
  readonly previous: readonly Manifest[];
  /** The plaintext that a token of a SOPS values file stands for. Undefined if the hub cannot decrypt it. */
  readonly decrypt: (token: Token) => Promise<Json | undefined>;
}

/** A token's real value, and where the chart renders it. */
export interface RealField {
  readonly token: Token;
  readonly object: {
    readonly apiVersion: string;
    readonly kind: string;
    readonly namespace?: string;
    readonly name: string;
  };
  readonly pointer: string;
  /** As the API server gets it: base64 in a Secret's `data`. */
  readonly value: Json;
}

export interface RealRender {
  /** One for each token of the masked output. */
  readonly fields: readonly RealField[];
  /**
   * A digest of the chart's files, the decrypted values, and the output apart from `fields`. It stays the same when a
   * SOPS file is encrypted again. It comes from plaintext, so it is stored only encrypted.
   */
  readonly inputs: string;
}

export interface RealRenderFailure {
  /** A sentence for the ledger and the log. It holds no value, so it never quotes Helm's error. */
  readonly failure: string;
}
