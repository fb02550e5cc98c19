import { randomUUID } from 'node:crypto';
import { mkdir, readFile, readdir, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import type { RemoteChart } from '../../api/source/chart.js';
import { digest } from '../../base/json.js';
import type { BuildOptions } from '../build/workspace.js';
import { pullChart } from './pull.js';

const ARCHIVES_KEPT = 500;

export const keyOfChart = ({ repository, name, version }: RemoteChart): string => digest([repository, name, version]);

/**
 * Downloads a chart's archive. Archives are cached on disk, so that a restarted hub works while the chart repository is
 * down.
 */
export async function fetchChart(chart: RemoteChart, options: BuildOptions): Promise<Buffer> {
  const folder = cacheFolder(options.env);
  const path = join(folder, `${keyOfChart(chart)}.tgz`);
  const cached = await readFile(path).catch(() => undefined);
  const archive = cached ?? (await pullChart(chart, options));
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
