import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import type { JoinStep } from '../../admin/joining/enrolment.js';
import { joinSites } from '../../admin/joining/join.js';
import { type Site, siteErrors } from '../../admin/joining/site.js';
import { MAX_CSV_BYTES, parseSites } from '../../admin/joining/sites-csv.js';
import { messageOf } from '../../api/diagnostics.js';
import { UsageError } from '../../base/usage-error.js';
import { plural } from '../../base/words.js';
import { say, terminal } from '../output.js';

export interface JoinFlags extends Omit<Site, 'name' | 'labels' | 'zones'> {
  readonly dir: string;
  readonly from?: string;
  readonly ignoreColumn?: string[];
  readonly label?: string[];
  readonly zone?: string[];
  readonly keysDir?: string;
  readonly repo?: string;
  readonly rotate?: boolean;
  readonly retire?: boolean;
}

const SHOWN_PROBLEMS = 50;

export async function join(name: string | undefined, flags: JoinFlags): Promise<void> {
  const step: JoinStep = flags.rotate ? 'Rotate' : flags.retire ? 'Retire' : 'Join';
  await joinSites(await sitesFrom(name, flags), { ...flags, step }, terminal);
}

async function sitesFrom(name: string | undefined, flags: JoinFlags): Promise<readonly Site[]> {
  const { from, provider, region, zone: zones, timeZone, heartbeat, stateRepo } = flags;
  if ((name === undefined) === (from === undefined))
    throw new UsageError('Name one cluster, or a CSV file of them with --from.');
  const labels = new Map(
    (flags.label ?? []).map((pair) => {
      const [, key, value] = /^([^=]*)=(.*)$/s.exec(pair) ?? [];
      if (key === undefined || value === undefined)
        throw new UsageError('--label: write KEY=VALUE, such as tier=edge.');
      return [key, value];
    }),
  );
  const given: Site = { name: name ?? 'any', labels, provider, region, zones, timeZone, heartbeat, stateRepo };
  const errors = siteErrors(given);
  if (errors.length > 0) throw new UsageError(errors.join(' '));
  if (from === undefined) return [given];
  // A flag gives the default for a cell that a row of the CSV leaves empty.
  return (await readSites(from, flags.ignoreColumn)).map((row) => ({
    ...given,
    ...row,
    zones: row.zones ?? zones,
    labels: new Map([...labels, ...row.labels]),
  }));
}

async function readSites(file: string, ignored?: readonly string[]): Promise<readonly Site[]> {
  // `end` is inclusive, so this reads one byte more than the limit. That is enough to tell that a file is too large.
  const bytes = await buffer(createReadStream(file, { end: MAX_CSV_BYTES })).catch((error: unknown) => {
    throw new UsageError(`--from ${file}: ${messageOf(error)}`);
  });
  const { sites, labels, problems } = parseSites(bytes, ignored);
  for (const { line, message } of problems.slice(0, SHOWN_PROBLEMS)) say(`${file}:${line}: ${message}`);
  if (problems.length > 0) throw new Error(`${file} has ${plural(problems.length, 'error')}. Nothing was written.`);
  say(`Read ${plural(sites.length, 'site')}. Columns that are labels: ${labels.join(', ') || 'none'}.`);
  return sites;
}
