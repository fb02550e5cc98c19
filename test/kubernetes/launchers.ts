import { symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { findPrograms } from '../../src/sandbox/programs.js';
import { condaProgram } from '../support/tools.js';

/** Older servers also listen on a fixed port, without TLS. `until` is the last minor version that does. */
const PROGRAMS = {
  etcd: undefined,
  'kube-apiserver': { until: 19, flag: '--insecure-port=0' },
  'kube-controller-manager': { until: 21, flag: '--port=0' },
  'kube-scheduler': { until: 22, flag: '--port=0' },
};

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

/** Writes a script for each of the sandbox's programs, which starts that version of it with the flags that it needs. */
export async function writeLaunchers(dir: string, version: string) {
  const packages = [`kubernetes-server=${version}`, 'etcd'];
  const bin = dirname(await condaProgram('kube-apiserver', `kubernetes-${version}`, packages));
  // kubectl is the tests' oracle, and its older versions read a null differently.
  await symlink((await findPrograms()).kubectl, join(dir, 'kubectl'));
  const minor = Number(version.split('.')[1]);
  for (const [name, older] of Object.entries(PROGRAMS)) {
    const flag = older && minor <= older.until ? older.flag : '';
    await writeFile(join(dir, name), `#!/bin/sh\nexec ${quoted(join(bin, name))} "$@" ${flag}\n`, { mode: 0o755 });
  }
}
