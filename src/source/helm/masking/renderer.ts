// Runs Helm for one request in the several ways that masking needs, and keeps encrypted values out of its errors.
import { type Diagnostic, errorAt } from '../../../api/diagnostics.js';
import { FROM_STAND_INS } from '../../../api/protocol/chart-tokens.js';
import { digest } from '../../../base/json.js';
import { leavesOf } from '../../../base/leaves.js';
import { BuildError, failTransiently } from '../../build/failure.js';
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

const SCHEMA_ERROR = /meet the specifications of the schema/;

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
    // An error that made-up values give too, word for word, quotes no real one.
    const madeUp = await this.attempt({ ...variation, changes: standInsFor(this.inputs, this.request) });
    const isHarmless = 'severity' in madeUp && madeUp.message === outcome.message;
    throw new BuildError(isHarmless && !SCHEMA_ERROR.test(outcome.message) ? outcome : this.#withoutValues(outcome));
  }

  #withoutValues({ message: original, file, line = 1 }: Diagnostic): Diagnostic {
    const { chart } = this.request;
    const files = [...new Set(this.inputs.map(({ location }) => location.file))].join(', ');
    const template = /\b(?:charts\/[\w./-]+\/)?templates\/[\w./-]+:\d+/.exec(original)?.[0];
    // Helm 4 writes a value's place as a JSON pointer, and Helm 3 with dots.
    const refused = leavesOf(this.request.values)
      .filter(({ path }) => original.includes(`at '/${path.join('/')}'`) || original.includes(`- ${path.join('.')}:`))
      .map(({ path }) => path.join('.'));
    const schema = SCHEMA_ERROR.test(original)
      ? `: the chart's schema refuses ${refused.join(', ') || 'the values'}`
      : '';
    const message = `Helm cannot render Chart ${chart.namespace}/${chart.name}${template ? `, at ${template}` : schema}. Its message is left out, because it may quote a value of ${files}. To see it, decrypt with "sops decrypt", and run "helm template" with the Chart's values.`;
    return errorAt(file === undefined ? undefined : { file, line }, 'HelmFailed', message);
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
