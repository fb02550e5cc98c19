import { randomUUID } from 'node:crypto';
import { mkdir, readFile, readdir, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import type { RemoteChart } from '../../api/source/chart.js';
import { digest } from '../../base/json.js';
import { fail, failTransiently } from '../build/failure.js';
import { redactStderr } from '../build/stderr.js';
import { type BuildOptions, Workspace } from '../build/workspace.js';
import { MAX_FILE_BYTES } from '../files/source-file.js';

const ARCHIVES_KEPT = 500;
const NETWORK_VARIABLE = /^((https?|no)_proxy|SSL_CERT_(FILE|DIR))$/i;

export const keyOfChart = ({ repository, name, version }: RemoteChart): string => digest([repository, name, version]);

/**
 * Downloads a chart's archive. Archives are cached on disk, so that a restarted hub works while the chart repository is
 * down.
 */
export async function fetchChart(chart: RemoteChart, options: BuildOptions): Promise<Buffer> {
  const folder = cacheFolder(options.env);
  const path = join(folder, `${keyOfChart(chart)}.tgz`);
  const cached = await readFile(path).catch(() => undefined);
  const archive = cached ?? (await pull(chart, options));
  // Ignore a cache folder that cannot be written. The only cost is another download after a restart.
  await (cached ? utimes(path, new Date(), new Date()) : store(folder, path, archive)).catch(() => undefined);
  return archive;
}

function cacheFolder({ GITMADA_CACHE_DIR: own, XDG_CACHE_HOME: shared, HOME: home }: NodeJS.ProcessEnv): string {
  const base = shared && isAbsolute(shared) ? shared : join(home ?? homedir(), '.cache');
  return join(own ? resolve(own) : join(base, 'gitmada'), 'charts');
}

async function store(folder: string, path: string, archive: Buffer): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const temporary = `${path}.${randomUUID()}`;
  await writeFile(temporary, archive, { flush: true });
  await rename(temporary, path);
  const paths = (await readdir(folder)).map((name) => join(folder, name));
  const used = await Promise.all(paths.map(async (each) => ({ each, at: (await stat(each)).mtimeMs })));
  for (const { each } of used.sort((a, b) => b.at - a.at).slice(ARCHIVES_KEPT)) await rm(each, { force: true });
}

function pull({ repository, name, version, plainHttp }: RemoteChart, options: BuildOptions): Promise<Buffer> {
  const what = `${name} ${version} from ${repository}`;
  return Workspace.use(options, async (workspace) => {
    const into = join(workspace.dir, 'pulled');
    await mkdir(into);
    const from = repository.startsWith('oci://')
      ? ['--', `${repository}/${name}`]
      : [`--repo=${repository}`, '--', name];
    const flags = [`--version=${version}`, '--destination=pulled', ...(plainHttp ? ['--plain-http'] : [])];
    const network = Object.entries(options.env).filter(([variable]) => NETWORK_VARIABLE.test(variable));
    const outcome = await workspace.run('helm', ['pull', ...flags, ...from], Object.fromEntries(network));
    const [file] = await readdir(into);
    if ('stderr' in outcome || file === undefined) {
      // Remove the local address and port from network errors. The port differs on each try, and the hub stores this
      // message in the ledger, so each retry would cause a new commit.
      const reason =
        'stderr' in outcome ? redactStderr(outcome.stderr.replace(/\S+:\d+->/g, ''), []) : 'Helm wrote no archive';
      return failTransiently(undefined, 'ChartUnavailable', `The chart ${what} cannot be downloaded: ${reason}`);
    }
    if ((await stat(join(into, file))).size > MAX_FILE_BYTES)
      fail(
        undefined,
        'FileTooLarge',
        `The chart ${what} is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB. Commit the chart unpacked, or use a smaller one.`,
      );
    const archive = await readFile(join(into, file));
    // Have Helm check the download, so that a proxy's error page is never cached as the chart.
    const check = await workspace.run('helm', ['show', 'chart', '--', `./pulled/${file}`]);
    if ('stderr' in check)
      failTransiently(
        undefined,
        'ChartUnavailable',
        `The download of ${what} is not a chart archive. Check the repository URL, and any proxy.`,
      );
    return archive;
  });
}
