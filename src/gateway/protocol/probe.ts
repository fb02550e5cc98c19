import { z } from 'zod';
import { parseAnswer } from './encoding.js';

/** The answer to a GET or POST of `ENDPOINTS.probe`, which needs no sign-in. */
export interface Probe {
  /** Random, and different for every process. */
  readonly instance: string;
  /** Whether the hub has read its state from the git host, so that agents can sign in. */
  readonly ready: boolean;
  readonly versions: readonly number[];
}

const answerSchema = z.object({
  gitmadaGateway: z.object({
    instance: z.string().regex(/^[\w-]{1,64}$/),
    ready: z.boolean(),
    versions: z.array(z.int().positive()),
  }),
});

export function probeAnswer(probe: Probe): string {
  return JSON.stringify({ gitmadaGateway: probe });
}

/** Undefined if the body did not come from a gateway. */
export function parseProbeAnswer(body: Buffer): Probe | undefined {
  return parseAnswer(body, answerSchema)?.gitmadaGateway;
}
