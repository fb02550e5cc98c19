// Runs the type checker and the linters side by side. Each uses one core, and one after another they take twice as long.
import { spawn } from 'node:child_process';
import { once } from 'node:events';

const passes = async (script) =>
  (await once(spawn(`npm run -s ${script}`, { shell: true, stdio: 'inherit' }), 'exit'))[0] === 0;

const results = await Promise.all([passes('lint:code'), passes('typecheck').then((ok) => ok && passes('lint:format'))]);
process.exitCode = results.every(Boolean) ? 0 : 1;
