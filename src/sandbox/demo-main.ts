// `npm run demo`: starts a sandbox with two members, pushes examples/quickstart, and shows what each change does.
import { cp, mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { messageOf } from '../api/diagnostics.js';
import { numberAt, objectsAt } from '../base/json.js';
import { systemClock } from '../runtime/clock.js';
import { stopSignal } from '../runtime/stop-signal.js';
import { builtScript } from './built-script.js';
import { environmentWithout, run } from './process.js';
import { type Sandbox, startSandbox } from './sandbox.js';
import { cloneWorkingCopy } from './working-copy.js';

const EXAMPLE = fileURLToPath(new URL('../../examples/quickstart', import.meta.url));
const TIMEOUT_MS = 180_000;
const signal = stopSignal();

const print = (text: string): void => void process.stdout.write(`${text.trimEnd()}\n`);
const heading = (text: string): void => print(`\n== ${text}`);

async function until(what: string, holds: () => Promise<boolean>): Promise<void> {
  print(`   waiting until ${what}`);
  const deadline = systemClock.elapsed() + TIMEOUT_MS;
  // `gitmada get` fails until the hub has written its first ledger, so a failure counts as "not yet".
  while (!(await holds().catch(() => false))) {
    signal.throwIfAborted();
    if (systemClock.elapsed() > deadline) throw new Error(`Gave up waiting until ${what}.`);
    await systemClock.sleep(500, signal);
  }
}

async function demo(sandbox: Sandbox): Promise<void> {
  const env = { ...environmentWithout('GITMADA_'), GITMADA_REPO: sandbox.repo.url, GITMADA_TOKEN: sandbox.repo.token };
  const gitmada = (line: string): Promise<string> =>
    run(process.execPath, [builtScript('cli/main.js'), ...line.split(' ')], { env });
  const get = async (what: string): Promise<unknown> => JSON.parse(await gitmada(`get ${what} -o json`));
  const show = async (line: string): Promise<void> => print(`\n$ gitmada ${line}\n${await gitmada(line)}`);
  const pods = async (member: string, label: string): Promise<number> => {
    const { body } = await sandbox.member(member).request('GET', `/api/v1/namespaces/shop/pods?labelSelector=${label}`);
    return objectsAt(body, 'items').length;
  };
  const showPods = async (member: string): Promise<void> =>
    print(
      `\n$ kubectl get pods -n shop   # in ${member}\n${await sandbox.member(member).kubectl(['get', 'pods', '-n', 'shop'])}`,
    );
  const webRuns = async (first: number, second: number): Promise<boolean> =>
    (await pods('member-1', 'app')) === first &&
    (await pods('member-2', 'app')) === second &&
    numberAt(await get('deployment web -n shop'), 'status', 'readyReplicas') === first + second;

  heading('Push examples/quickstart: a Deployment divided 2:1, its Service, and a Job');
  const copy = await cloneWorkingCopy(sandbox.repo.cloneUrl, join(sandbox.dir, 'fleet'));
  // The example's Clusters are not copied, because the sandbox's own Clusters list the agents' keys.
  await cp(join(EXAMPLE, 'shop'), join(copy.dir, 'shop'), { recursive: true });
  await copy.commit('Open the shop', {});
  await until('6 replicas are ready', () => webRuns(4, 2));
  await until(
    'the Job has finished',
    async () => numberAt(await get('job migrate -n shop'), 'status', 'succeeded') === 1,
  );
  for (const line of ['get clusters', 'get bindings', 'get deployments']) await show(line);
  await showPods('member-1');

  heading('The Works are plain files in git');
  await copy.git(['fetch', '--quiet']);
  const tree = ['ls-tree', '-r', '--name-only', 'origin/gitmada/work/member-1'];
  print(`\n$ git ${tree.join(' ')}\n${await copy.git(tree)}`);

  heading('Change the weights from 2:1 to 1:5, and push');
  const policy = await readFile(join(EXAMPLE, 'shop/web-policy.yaml'), 'utf8');
  await copy.commit('Move most of web to member-2', {
    'shop/web-policy.yaml': policy.replace('weight: 1', 'weight: 5').replace('weight: 2', 'weight: 1'),
  });
  await until('the replicas have moved', () => webRuns(1, 5));
  await show('get deployments');

  heading('Release an image that does not exist, and push');
  const web = await readFile(join(EXAMPLE, 'shop/web.yaml'), 'utf8');
  await copy.commit('Upgrade web', { 'shop/web.yaml': web.replace(/image: \S+/, '$&-missing') });
  await until('both clusters say why', async () => {
    const states = objectsAt(await get('deployment web -n shop'), 'status', 'clusterStates');
    return states.length > 0 && states.every(({ reason }) => reason === 'ImagePullBackOff');
  });
  await show('get pods');

  heading('Revert that');
  await copy.commit('Revert "Upgrade web"', { 'shop/web.yaml': web });
  await show('wait');

  heading('Delete the Job from git, and push');
  await copy.commit('Remove the migration', { 'shop/migrate.yaml': null });
  await until("the Job's pod is gone", async () => (await pods('member-1', 'job-name')) === 0);
  await show('get bindings');
  await showPods('member-1');
  print('\nNo pod of the Job is left. To try it yourself: npm link && gitmada sandbox up');
}

const dir = await mkdtemp(join(tmpdir(), 'gitmada-demo-'));
let sandbox: Sandbox | undefined;
try {
  heading('Start two real Kubernetes control planes, a git server, a hub and two agents');
  const members = [{ name: 'member-1' }, { name: 'member-2' }];
  sandbox = await startSandbox({ dir, members, signal, onProgress: (message) => print(`   ${message}`) });
  await demo(sandbox);
} catch (error) {
  process.stderr.write(
    signal.aborted ? 'Stopped.\n' : `error: ${messageOf(error)}\n${(await sandbox?.hub?.log()) ?? ''}`,
  );
  process.exitCode = 1;
} finally {
  await sandbox?.stop();
  await rm(dir, { recursive: true, force: true });
}
