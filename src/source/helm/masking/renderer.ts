// Runs Helm for one request in the several ways that masking needs, and keeps encrypted values out of its errors.
import type { Diagnostic } from '../../../api/diagnostics.js';
import { FROM_STAND_INS } from '../../../api/protocol/chart-tokens.js';
import { digest } from '../../../base/json.js';
import { BuildError, fail, failTransiently } from '../../build/failure.js';
import type { BuildOptions } from '../../build/workspace.js';
import { type HelmOutput, type HelmRequest, runHelm } from '../run.js';
import {
  type EncryptedInput,
  type Plaintexts,
  decryptInputs,
  encryptedInputsOf,
  withPlaintexts,
} from './encrypted-values.js';
import { type Pins, pinned } from './pinning.js';
import { standInsFor, withValidAmounts } from './stand-ins.js';

export interface Variation extends Pins, Partial<Pick<HelmRequest, 'isUpgrade' | 'previous'>> {
  /** Takes the place of some encrypted values. */
  readonly changes?: Plaintexts;
}

export const INSTALL = { isUpgrade: false, previous: [] } as const;

export class Renderer {
  private constructor(
    readonly request: HelmRequest,
    private readonly options: BuildOptions,
    readonly inputs: readonly EncryptedInput[],
    readonly plaintexts: Plaintexts,
    /** Why the chart refused the stand-ins, if it did. Its checks are then turned off. */
    readonly unchecked?: Diagnostic,
  ) {}

  static async open(request: HelmRequest, options: BuildOptions): Promise<Renderer> {
    const inputs = encryptedInputsOf(request);
    if (inputs.length === 0) return new Renderer(request, options, inputs, new Map());
    if (options.decrypter)
      return new Renderer(request, options, inputs, await decryptInputs(inputs, options.decrypter));

    const standIns = standInsFor(inputs, request);
    const strict = new Renderer(request, options, inputs, standIns);
    const refusal = await strict.attempt({ draw: 0, ...INSTALL });
    if (!('severity' in refusal)) return strict;
    const lenient = new Renderer(request, options, inputs, standIns, refusal);
    if (!('severity' in (await lenient.attempt({ draw: 0, ...INSTALL })))) return lenient;
    // A stand-in fails where the chart parses it, as it does a certificate. So use as many as the chart accepts.
    const accepted = new Map<string, undefined>(inputs.map(({ token }) => [token, undefined]));
    for (const { token } of inputs) {
      accepted.delete(token);
      const outcome = await lenient.attempt({ draw: 0, ...INSTALL, changes: accepted });
      const isMissingOther = 'severity' in outcome && /execution error/.test(outcome.message);
      if ('severity' in outcome && !isMissingOther) accepted.set(token, undefined);
    }
    return new Renderer(request, options, inputs, new Map([...standIns, ...accepted]), refusal);
  }

  get hasStandIns(): boolean {
    return this.inputs.length > 0 && !this.options.decrypter;
  }

  /** A hash that only the hub can compute, so that nobody can test a guess at an encrypted value against it. */
  #keyedHash(value: unknown): string {
    const { namespace, name } = this.request.chart;
    const message = `Chart ${namespace}/${name} has encrypted values, so the hub needs an age key of its own. Give it one with --age-key-file. If it had another, add that one, or if that is lost, run the hub once with --recover.`;
    return this.options.decrypter?.keyedHash(['render', value]) ?? failTransiently(undefined, 'MissingAgeKey', message);
  }

  /** A hash of a field that encrypted values flow into. */
  hideContent(field: unknown): string {
    const ciphertexts = this.inputs.map(({ token }) => token);
    // A stand-in can stay the same while the value behind it changes.
    return this.hasStandIns ? FROM_STAND_INS + digest([field, ciphertexts]) : this.#keyedHash(field);
  }

  /** On the hub, this stays the same when a file is encrypted again. */
  get valuesHash(): string {
    if (this.inputs.length === 0 || this.hasStandIns) return digest(this.request.values);
    return this.#keyedHash(withPlaintexts(this.request, this.plaintexts).values);
  }

  async render(variation: Variation): Promise<HelmOutput> {
    const outcome = await this.attempt(variation);
    if (!('severity' in outcome)) return outcome;
    if (this.inputs.length === 0 || this.hasStandIns) throw new BuildError(outcome);
    const { chart } = this.request;
    const files = [...new Set(this.inputs.map(({ location }) => location.file))].join(', ');
    const template = /\b(?:charts\/[\w./-]+\/)?templates\/[\w./-]+:\d+/.exec(outcome.message)?.[0];
    const message = `Helm cannot render Chart ${chart.namespace}/${chart.name}${template ? `, at ${template}` : ''}. Its message is left out, because it may quote a value of ${files}. To see it, run "gitmada validate", or "helm template" with the decrypted values.`;
    return fail(outcome.file ? { file: outcome.file, line: outcome.line ?? 1 } : undefined, 'HelmFailed', message);
  }

  /** Returns the error of a chart that does not render, which may quote encrypted values. A passing fault is thrown. */
  async attempt({ draw, isLenient, changes = new Map(), ...state }: Variation): Promise<HelmOutput | Diagnostic> {
    const request = withPlaintexts({ ...this.request, ...state }, new Map([...this.plaintexts, ...changes]));
    try {
      const output = await runHelm(pinned(request, { draw, isLenient: isLenient || !!this.unchecked }), this.options);
      return this.hasStandIns ? withValidAmounts(output, this.plaintexts) : output;
    } catch (error) {
      if (error instanceof BuildError && !error.diagnostic.transient) return error.diagnostic;
      throw error;
    }
  }
}
