import fs from 'node:fs';
import { vi } from 'vitest';
import { runCommandLine } from '../../src/cli/program.js';

const SIGNALS = ['SIGTERM', 'SIGINT'];

function replaceEnvironment(variables) {
  for (const name of Object.keys(process.env)) if (!(name in variables)) delete process.env[name];
  Object.assign(process.env, variables);
}

function captureOutput(output) {
  const { writeSync } = fs;
  return [
    ...['stdout', 'stderr'].map((name) =>
      vi.spyOn(process[name], 'write').mockImplementation((text) => Boolean((output[name] += text))),
    ),
    // The logger writes straight to the file descriptor.
    vi.spyOn(fs, 'writeSync').mockImplementation((fd, data, ...rest) => {
      if (fd !== 2) return writeSync(fd, data, ...rest);
      output.stderr += data;
      return Buffer.byteLength(data);
    }),
  ];
}

/**
 * Runs the command line in this process, and gives the same `{ code, stdout, stderr }` as `gitmada` in
 * support/gitmada.ts does for a child process. Calls must not overlap, since they share the process's state.
 */
export async function runInProcess(args, { env = {}, cwd = process.cwd() } = {}) {
  const [oldEnv, oldCwd] = [{ ...process.env }, process.cwd()];
  const listeners = SIGNALS.flatMap((name) => process.listeners(name));
  const inherited = Object.entries(oldEnv).filter(([name]) => !name.startsWith('GITMADA_'));
  const output = { stdout: '', stderr: '' };
  process.chdir(cwd);
  replaceEnvironment({ ...Object.fromEntries(inherited), ...env });
  const spies = captureOutput(output);
  try {
    await runCommandLine(args);
    return { code: process.exitCode ?? 0, ...output };
  } finally {
    process.exitCode = undefined;
    for (const spy of spies) spy.mockRestore();
    replaceEnvironment(oldEnv);
    process.chdir(oldCwd);
    for (const name of SIGNALS)
      for (const listener of process.listeners(name)) if (!listeners.includes(listener)) process.off(name, listener);
  }
}

export const run = (...args) => runInProcess(args);
