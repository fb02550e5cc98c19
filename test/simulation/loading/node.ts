// Stands in for the calls by which the hub and the agent would wait for Node's event loop, or differ between runs.
import { identityOf } from './age.js';

/** An age key file is named after its owner. */
export const readFile = async (owner: string) => Buffer.from(identityOf(owner));

export const setImmediate = async () => undefined;

export const randomBytes = (length: number) => Buffer.alloc(length, 7);
