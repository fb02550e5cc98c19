import { condaProgram } from './tools.js';

/** The path of Node 24 or later. The images run on it, and the simulation takes half the time that it does on Node 20. */
export async function node24(): Promise<string> {
  return parseInt(process.versions.node) >= 24 ? process.execPath : condaProgram('node', 'nodejs-24', ['nodejs=24']);
}
