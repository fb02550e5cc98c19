import type { FuzzRandom } from './random.js';

/** The resource limits of one case. The main limit is CPU time, so that a busy machine does not change a result. */
export interface Caps {
  readonly cpuMs: number;
  /** How much the process's resident memory may grow, including Buffers and WebAssembly. */
  readonly memoryMib: number;
  /** A wall-clock timeout, for a case that blocks without using the CPU. */
  readonly wallMs: number;
}

export const CAPS: Caps = { cpuMs: 5000, memoryMib: 512, wallMs: 600_000 };

/** An input is plain data (text, Buffers, lists and objects), so that it can be printed and minimised. */
export interface Target<Corpus = any, Input = any, Value = any> {
  /** Makes the valid inputs, once, outside the caps. `dir` is for scratch files. */
  corpus?(dir: string): Corpus | Promise<Corpus>;
  mutate(random: FuzzRandom, corpus: Corpus): Input;
  /** Oversized and deeply nested inputs, by name. */
  readonly extremes?: Record<string, (corpus: Corpus) => Input>;
  /** Extremes as large as the product's own limits. They take seconds each, so CI leaves them out. */
  readonly giants?: Record<string, (corpus: Corpus) => Input>;
  /** Parses the input. It must return a value, call `refuse`, or throw an error whose exact class is in `errors`. */
  read(input: Input, corpus: Corpus): Value | Promise<Value>;
  readonly errors?: readonly (new (...args: any[]) => Error)[];
  /** Uses what was accepted, or checks a property of it. Whatever this throws is a finding. */
  use?(value: Value, input: Input, corpus: Corpus): unknown;
  /** Higher caps for `giants`, where the product's own limits allow more than `CAPS`. */
  readonly giantCaps?: Partial<Caps>;
  readonly caps?: Partial<Caps>;
  /** For a slow target: the number of cases is the requested number of runs divided by this. */
  readonly cost?: number;
}

export class Refusal extends Error {}

/** Rejects the input, for a parser that signals an error by its return value. */
export function refuse(why: string): never {
  throw new Refusal(why);
}

/** Memoizes a corpus that several targets share. */
export function shared<Corpus>(make: (dir: string) => Corpus): (dir: string) => Corpus {
  let corpus: Corpus;
  return (dir) => (corpus ??= make(dir));
}
