import { execFile } from 'node:child_process';
import { builtScript } from '../../src/sandbox/built-script.js';
import { environmentWithout } from '../../src/sandbox/process.js';

/** Runs the built `gitmada`, and returns `{code, stdout, stderr}`. A non-zero exit code does not throw. */
export function gitmada(args, { env = {}, cwd = undefined } = {}) {
  const options = { cwd, env: { ...environmentWithout('GITMADA_'), ...env }, maxBuffer: 2 ** 28 };
  return new Promise((resolve) => {
    execFile(process.execPath, [builtScript('cli/main.js'), ...args], options, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
}
