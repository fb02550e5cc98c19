import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import type { SearchResult } from './campaign.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** Runs `npm run simulate` in a child process, because the simulation installs its own module hooks. */
export function simulate(
  node: string,
  ...flags: (string | number)[]
): Promise<{ code: number; stdout: string; stderr: string }> {
  const args = ['--import', './test/support/typescript.js', 'test/simulation/main.ts', ...flags.map(String)];
  return new Promise((resolve) =>
    execFile(node, args, { cwd: ROOT, maxBuffer: 2 ** 26 }, (error, stdout, stderr) =>
      resolve({ code: error ? Number(error.code) : 0, stdout, stderr }),
    ),
  );
}

export async function simulateAsJson(
  node: string,
  ...flags: (string | number)[]
): Promise<SearchResult & { code: number }> {
  const { code, stdout, stderr } = await simulate(node, '--json', ...flags);
  if (stdout === '') throw new Error(stderr);
  return { ...JSON.parse(stdout), code };
}
