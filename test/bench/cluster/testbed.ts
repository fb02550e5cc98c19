import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import { groupBy } from '../../../src/base/collections.js';
import { USERS, clientAs, writeKubeconfig } from '../../../src/sandbox/access.js';
import { readAuditLog } from '../../../src/sandbox/audit.js';
import { type ControlPlane, LocalControlPlane } from '../../../src/sandbox/control-plane.js';
import { findPrograms } from '../../../src/sandbox/programs.js';
import { yamlOf } from '../../support/manifests.js';
import type { Series, Setting } from '../results.js';
import { startForge } from './forge.js';
import { Processes } from './processes.js';
import { timeUntilApplied } from './stopwatch.js';
import { LABEL, collectionOf, fulfils, pathOf, workload } from './workload.js';

/** Every measured tool acts as this user: no kubelet runs here, and the audit log omits this user's request bodies. */
const MEASURED_USER = 'kubelet';

export type Testbed = Awaited<ReturnType<typeof startTestbed>>;

/** Gives a trial an empty cluster and an empty repository of its own. */
export async function withTestbed<Result>(
  setting: Setting,
  trial: (testbed: Testbed) => Promise<Result>,
): Promise<Result> {
  const dir = await mkdtemp(join(setting.dir, 'trial-'));
  const processes = new Processes(dir);
  let plane: ControlPlane;
  let testbed: Testbed;
  try {
    plane = await LocalControlPlane.start({ name: 'bench', dir: join(dir, 'plane'), programs: await findPrograms() });
    testbed = await startTestbed(dir, plane, processes, setting.scale);
    return await trial(testbed);
  } catch (cause) {
    throw new Error(`${cause.message}\n${await processes.logTails()}`, { cause });
  } finally {
    await processes.stop();
    await Promise.all([testbed?.forge.stop(), plane?.stop()]);
    testbed?.api.disconnect();
    await rm(dir, { recursive: true, force: true, maxRetries: 3 });
  }
}

async function startTestbed(dir: string, plane: ControlPlane, processes: Processes, scale: number) {
  const api = clientAs(plane.access, 'admin');
  const kubeconfig = await writeKubeconfig({ name: 'bench', dir }, plane.access, MEASURED_USER);
  const {
    clusters: [{ cluster }],
    users,
  } = parse(await readFile(kubeconfig, 'utf8'));
  const teams = workload(scale);
  const manifests = () => [...teams.values()].flat();

  return {
    dir,
    api,
    processes,
    teams,
    manifests,
    time: (wanted: readonly any[], act: () => Promise<unknown>) => timeUntilApplied(api, wanted, act),
    forge: await startForge(dir),
    kubeconfig,
    access: { server: cluster.server, ca: atob(cluster['certificate-authority-data']), token: users[0].user.token },
    /** The source files of these teams: one file for each object name, so that an app's objects share a file. */
    files: (names: Iterable<string> = teams.keys()): Record<string, string> =>
      Object.fromEntries(
        [...names].flatMap((team) =>
          [...groupBy(teams.get(team), ({ metadata }) => metadata.name)].map(([name, objects]) => [
            `teams/${team}/${name}.yaml`,
            yamlOf(objects),
          ]),
        ),
      ),
    /** Throws unless the cluster holds exactly the workload. */
    async verify() {
      for (const [path, asked] of groupBy(manifests(), (manifest) => collectionOf(manifest))) {
        const [{ apiVersion, kind }] = asked;
        const { items }: any = await api.expect('GET', `${path}?labelSelector=${LABEL}`);
        const live = new Map(items.map((item) => ({ ...item, apiVersion, kind })).map((item) => [pathOf(item), item]));
        const wrong = asked.find((manifest) => !fulfils(live.get(pathOf(manifest)), manifest));
        if (wrong) throw new Error(`${pathOf(wrong)} differs from its manifest.`);
        if (live.size !== asked.length) throw new Error(`${path} has ${live.size} objects, not ${asked.length}.`);
      }
    },
    /**
     * The measured tool's writes to the workload so far, from the audit log. Refused writes count, and dry runs do not.
     */
    async writes(): Promise<number> {
      const paths = new Set(manifests().map(pathOf));
      return (await readAuditLog(plane.auditLog)).filter(({ user, verb, requestURI, objectRef }) => {
        const path = requestURI.split('?')[0] + (verb === 'create' ? `/${objectRef.name}` : '');
        return user.username === USERS[MEASURED_USER] && paths.has(path) && !requestURI.includes('dryRun=');
      }).length;
    },
  };
}

/** Runs every trial once per run, rotating the order so that none is always first. Returns a lookup for the results. */
export async function runTrials<Result>(
  setting: Setting,
  trials: Record<string, (testbed: Testbed) => Promise<Result>>,
) {
  const names = Object.keys(trials);
  const results = new Map<string, Result[]>(names.map((name) => [name, []]));
  for (let run = 0; run < setting.runs; run++) {
    for (const name of names.map((_, index) => names[(index + run) % names.length])) {
      const result = await withTestbed(setting, trials[name]);
      results.get(name).push(result);
      const figures = JSON.stringify(result, (_, value) => (typeof value === 'number' ? +value.toPrecision(3) : value));
      setting.progress(`run ${run + 1} of ${setting.runs}, ${name}: ${figures}`);
    }
  }
  return (name: string, field: keyof Result, unit: Series['unit']): Series => ({
    name,
    unit,
    values: results.get(name).map((result) => Number(result[field])),
  });
}
