import type { FuzzRandom } from './random.js';

/** What one case may use. The time is CPU time, so a busy machine does not change a verdict. */
export interface Caps {
  readonly cpuMs: number;
  /** How far the process's resident memory may grow, which takes in Buffers and WebAssembly. */
  readonly memoryMib: number;
  /** For a case that waits for ever without using the CPU. */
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
  /** Gives a value, calls `refuse`, or throws an error of exactly one of the classes in `errors`. */
  read(input: Input, corpus: Corpus): Value | Promise<Value>;
  readonly errors?: readonly (new (...args: any[]) => Error)[];
  /** Uses what was accepted, or checks a property of it. Whatever this throws is a finding. */
  use?(value: Value, input: Input, corpus: Corpus): unknown;
  /** For the giants, where the product's limits allow more than `CAPS`. */
  readonly giantCaps?: Partial<Caps>;
  readonly caps?: Partial<Caps>;
  /** A slow target runs one case for this many runs. */
  readonly cost?: number;
}

export class Refusal extends Error {}

/** For a parser that refuses by what it returns. */
export function refuse(why: string): never {
  throw new Refusal(why);
}

/** For a corpus that several targets share. */
export function shared<Corpus>(make: (dir: string) => Corpus): (dir: string) => Corpus {
  let corpus: Corpus;
  return (dir) => (corpus ??= make(dir));
}
