import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { generateKeys } from '../../../src/admin/joining/key-store.js';
import { unseal } from '../../../src/agent/apply/unseal.js';
import { parseYaml } from '../../../src/base/yaml/index.js';
import { builtScript } from '../../../src/sandbox/built-script.js';
import { environmentWithout, logTail, startDaemon } from '../../../src/sandbox/process.js';
import { workRef } from '../../../src/state/refs.js';
import { cluster, configMap, policy, yamlOf } from '../../support/manifests.js';
import { base64, secret } from '../../support/secrets.js';
import { memoryOf } from '../cluster/processes.js';
import { Rig, git, logLines, secondsOf } from '../fleet/rig.js';
import { upTo } from '../fleet/source.js';
import { type Row, type Setting, seriesOf } from '../results.js';

const TIMEOUT_MS = 1_200_000;

/** A running hub is given Secrets for every cluster, and meanwhile an edit that has nothing to do with them. */
export async function measure({ runs, scale, dir, progress }: Setting): Promise<Row[]> {
  const [secrets, clusters] = [500, 200].map((count) => Math.max(2, Math.round(count * scale)));
  const sites = await Promise.all(upTo(clusters).map(async (at) => ({ name: `c${at}`, ...(await generateKeys('')) })));
  const passwords = upTo(secrets).map(() => randomBytes(24).toString('hex'));
  const keyed = sites.map(({ name, recipient }) =>
    cluster(name, { annotations: { 'gitmada.io/age-recipients': recipient } }),
  );
  const rig = await Rig.start(dir, [
    ['fleet.yaml', yamlOf(keyed, policy('all'))],
    ['secrets.yaml', yamlOf(passwords.map((password, at) => secret(`s${at}`, { user: 'app', password })))],
  ]);
  const results = [];
  try {
    for (const run of upTo(runs)) {
      progress(`${secrets} Secrets × ${clusters} clusters, run ${run + 1}`);
      const repository = await rig.repository();
      // This server would collect garbage while the push waits. A forge does that in the background.
      await git(repository.path, ['config', 'receive.autogc', 'false']);
      const figures = await underDaemon(rig, repository, { secrets, last: sites.at(-1).name });
      await checkSealed(rig, repository, sites.at(-1), passwords);
      const fresh = await rig.repository();
      results.push({ ...figures, once: await rig.coldHub(fresh) });
      await checkSealed(rig, fresh, sites[0], passwords);
      for (const { path } of [repository, fresh]) await rm(path, { recursive: true });
    }
  } finally {
    await rig.server.stop();
  }
  const row = (work, unit, figure, atMost = undefined): Row => ({
    work: `${secrets} Secrets × ${clusters} clusters: ${work}`,
    ours: seriesOf('gitmada', unit, results, figure),
    atMost,
  });
  return [
    row('the longest step while sealing', 's', (each) => each.longestStep, 10),
    row('another edit, from its push to the last work branch', 's', (each) => each.meanwhile),
    row('until all are sealed', 's', (each) => each.total),
    row('an edit afterwards', 's', (each) => each.afterwards),
    row("the hub's peak memory", 'MB', (each) => each.megabytes, 2048),
    row('hub --once', 's', ({ once }) => once.seconds),
    row('hub --once, peak memory', 'MB', ({ once }) => once.megabytes, 2048),
  ];
}

const filesOn = async ({ path }, name) =>
  (await git(path, ['ls-tree', '-r', '--name-only', workRef(name)]).catch(() => '')).split('\n');
const isSecret = (path) => path.includes('/Secret/');

async function underDaemon(rig, repository, { secrets, last }) {
  const logFile = join(rig.dir, `hub-${randomBytes(4).toString('hex')}.log`);
  const args = [builtScript('cli/main.js'), ...rig.hubArgs(repository), '--interval', '1s'];
  const daemon = startDaemon(process.execPath, args, { logFile, env: environmentWithout('GITMADA_') });
  const until = async (holds) => {
    for (const start = Date.now(); !holds(await filesOn(repository, last)); await delay(250))
      assert(daemon.running && Date.now() - start < TIMEOUT_MS, `The hub did not finish:\n${await logTail(daemon)}`);
  };
  const edit = async () => {
    const name = `edit-${randomBytes(4).toString('hex')}`;
    await rig.commit([['edit.yaml', yamlOf(configMap(name))]]);
    await rig.push(repository);
    return secondsOf(() => until((files) => files.some((path) => path.includes(name))));
  };
  try {
    let meanwhile;
    const total = await secondsOf(async () => {
      await until((files) => files.filter(isSecret).length >= secrets / 2);
      meanwhile = await edit();
      await until((files) => files.filter(isSecret).length === secrets);
    });
    const afterwards = await edit();
    const steps = logLines(await daemon.log()).filter(({ decideMs }) => decideMs !== undefined);
    const longestStep =
      Math.max(...steps.map(({ readMs, decideMs, publishMs = 0 }) => readMs + decideMs + publishMs)) / 1000;
    return { longestStep, meanwhile, total, afterwards, megabytes: await memoryOf([daemon], 'VmHWM') };
  } finally {
    await daemon.stop();
  }
}

/** The cluster has every Secret, and its key opens the first and the last. */
async function checkSealed(rig, repository, { name, ageText }, passwords) {
  const files = (await filesOn(repository, name)).filter(isSecret);
  assert.equal(files.length, passwords.length);
  for (const at of [0, passwords.length - 1]) {
    const text = await git(repository.path, [
      'show',
      `${workRef(name)}:${files.find((path) => path.endsWith(`/s${at}.yaml`))}`,
    ]);
    assert(!text.includes(base64(passwords[at])));
    const [manifest] = parseYaml(text).spec.workload.manifests;
    assert.equal((await unseal(manifest, rig.save('age-key', ageText))).data.password, base64(passwords[at]));
  }
}
