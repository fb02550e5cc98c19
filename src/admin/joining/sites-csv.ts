import { CsvError, parse } from 'csv-parse/sync';
import { didYouMean } from '../../base/suggest.js';
import { EncodingError, decodeText } from '../../base/text.js';
import { type Site, labelKeyErrors, siteErrors } from './site.js';

export const MAX_CSV_BYTES = 4 * 2 ** 20;
const MAX_SITES = 10_000;
const MAX_COLUMNS = 200;
/** Spreadsheets often have titles above the header, so look for it in this many non-blank rows. */
const TITLE_ROWS = 30;
const DELIMITERS = [',', ';', '\t', '|'];

/**
 * The headings that can mark the column of cluster names, in order of preference. If a file has several of them, the
 * most preferred gives the name and the other columns become labels.
 */
const NAME_COLUMNS = ['name', 'clustername', 'cluster', 'sitename', 'site'];
type Field = Exclude<keyof Site, 'labels'>;
const FIELDS = new Map<string, Field>([
  ['provider', 'provider'],
  ['region', 'region'],
  ['zone', 'zones'],
  ['zones', 'zones'],
  ['timezone', 'timeZone'],
  ['heartbeat', 'heartbeat'],
  ['staterepo', 'stateRepo'],
  ['staterepository', 'stateRepo'],
]);

export interface CsvProblem {
  readonly line: number;
  readonly message: string;
}

export interface SiteList {
  readonly sites: readonly Site[];
  /** The keys of the columns that became labels. */
  readonly labels: readonly string[];
  /** If there is any problem, none of the sites may be used. */
  readonly problems: readonly CsvProblem[];
}

interface Row {
  readonly line: number;
  readonly cells: readonly string[];
}

type Column = { readonly field: Field } | { readonly label: string } | 'Ignored' | 'Unnamed';

const normalized = (heading: string): string => heading.toLowerCase().replace(/[\s_-]/g, '');
const filled = ({ cells }: Row): number => cells.filter(Boolean).length;
const hasName = ({ cells }: Row): boolean => cells.some((cell) => NAME_COLUMNS.includes(normalized(cell)));
const refusal = (line: number, message: string): SiteList => ({ sites: [], labels: [], problems: [{ line, message }] });

/**
 * Parses a CSV of sites, allowing for the quirks of spreadsheets: other delimiters, titles above the header and blank
 * rows.
 */
export function parseSites(bytes: Uint8Array, ignored: readonly string[] = []): SiteList {
  if (bytes.length > MAX_CSV_BYTES) return refusal(1, `The file is over ${MAX_CSV_BYTES / 2 ** 20} MiB. Split it.`);
  if (['504b0304', 'd0cf11e0'].includes(Buffer.from(bytes.subarray(0, 4)).toString('hex')))
    return refusal(1, 'This is a workbook. Save the sheet as CSV.');
  try {
    // Excel saves plain CSV in a Windows code page. Decoding it as lenient UTF-8 is enough, since every valid value is
    // ASCII.
    return parseText(decodeText(bytes, { fatal: false }).text, ignored);
  } catch (error) {
    if (error instanceof EncodingError) return refusal(error.line, `${error.message}.`);
    throw error;
  }
}

function parseText(raw: string, ignored: readonly string[]): SiteList {
  const text = raw.replace(/\r\n?/g, '\n').replace(/[\u200B\uFEFF]/g, '');
  const [hint = '', declared] = /^"?sep=(.)"?.*/i.exec(text) ?? [];
  const body = text.slice(hint.length);

  // The delimiter is the one that splits the header into the most cells. csv-parse's `delimiter_auto` cannot be used:
  // it throws on a quoted cell, and picks a letter as the delimiter of a short file.
  const headers = (declared ? [declared] : DELIMITERS).flatMap((delimiter) => {
    const rows = readRows(body, delimiter, TITLE_ROWS).rows.filter(hasName);
    // Prefer a row with several cells. A row with only the word "Site" may be a title.
    const row = rows.find((each) => filled(each) > 1) ?? rows[0];
    return row ? [{ delimiter, row }] : [];
  });
  const [header] = headers.sort((a, b) => b.row.cells.length - a.row.cells.length);
  if (!header) return refusal(1, 'No row has a column "name". Put a header above the sites, such as: name,region');
  const { rows, problem } = readRows(body, header.delimiter, TITLE_ROWS + MAX_SITES + 1);
  if (problem) return refusal(problem.line, problem.message);
  const below = rows.filter(({ line }) => line > header.row.line);
  if (below.length > MAX_SITES) return refusal(1, `There are over ${MAX_SITES} sites. Split the file.`);
  if (below.length === 0)
    return refusal(header.row.line, 'There is no site below the header. Add a row for each site.');
  if (filled(header.row) > MAX_COLUMNS)
    return refusal(header.row.line, `There are over ${MAX_COLUMNS} columns. Remove the unneeded ones.`);
  return readTable(header.row, below, ignored);
}

/** Parses up to `limit` non-blank rows. On a syntax error, returns the rows before it and the problem. */
function readRows(text: string, delimiter: string, limit: number): { rows: Row[]; problem?: CsvProblem } {
  const rows: Row[] = [];
  let line = 1;
  try {
    parse(text, {
      delimiter,
      record_delimiter: '\n',
      relax_column_count: true,
      relax_quotes: true,
      ltrim: true,
      to: limit,
      on_record(record: string[], { lines }) {
        const row = { line, cells: record.map((cell) => cell.trim().replace(/^"(.*)"$/, '$1')) };
        line = lines + 1;
        if (filled(row) === 0 || (rows.length > 0 && row.cells[0]?.startsWith('#'))) return null;
        rows.push(row);
        return record;
      },
    });
    return { rows };
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    return { rows, problem: { line, message: 'A quote is not closed. Close it, or remove it.' } };
  }
}

function columnsOf({ cells }: Row, ignored: readonly string[]): { columns: Column[]; errors: string[] } {
  const skipped = ignored.map(normalized);
  const headings = cells.map(normalized);
  const name = NAME_COLUMNS.find((each) => headings.includes(each) && !skipped.includes(each));
  const columns = cells.map((cell): Column => {
    if (cell === '') return 'Unnamed';
    if (skipped.includes(normalized(cell))) return 'Ignored';
    const field = normalized(cell) === name ? 'name' : FIELDS.get(normalized(cell));
    return field ? { field } : { label: cell.toLowerCase().replace(/\s+/g, '-') };
  });
  const meanings = columns.map((column) => JSON.stringify(column));
  const errors = columns.flatMap((column, index) => {
    if (typeof column === 'string') return [];
    if (meanings.indexOf(JSON.stringify(column)) < index)
      return [`The column "${cells[index]}" repeats an earlier one. Rename or remove it.`];
    return 'label' in column ? labelKeyErrors(column.label).map((each) => `${each} Rename it${OR_IGNORE}`) : [];
  });
  for (const each of ignored.filter((heading) => !headings.includes(normalized(heading))))
    errors.push(`There is no column "${each}" to ignore.${didYouMean(each, cells)}`);
  return { columns, errors };
}

const OR_IGNORE = ', or leave the column out with --ignore-column.';

function readTable(header: Row, rows: readonly Row[], ignored: readonly string[]): SiteList {
  const { columns, errors } = columnsOf(header, ignored);
  const problems = errors.map((message) => ({ line: header.line, message }));
  const labels = columns.flatMap((column) => (typeof column === 'object' && 'label' in column ? [column.label] : []));
  const sites: Site[] = [];
  const lines = new Map<string, number>();
  for (const { line, cells } of errors.length > 0 ? [] : rows) {
    // Skip a repeated header, as left by pasting two lists together.
    if (cells.map(normalized).join() === header.cells.map(normalized).join()) continue;
    const site = siteOf(cells, columns);
    const stray = cells.findIndex((cell, index) => cell !== '' && (columns[index] ?? 'Unnamed') === 'Unnamed');
    const messages = siteErrors(site).map((each) =>
      each.startsWith('The label') ? `${each} Fix it${OR_IGNORE}` : each,
    );
    if (stray >= 0) messages.push(`Column ${stray + 1} has a value and no heading. Give it one, or remove the value.`);
    if (site.name && lines.has(site.name))
      messages.push(
        `The name ${site.name} is on line ${lines.get(site.name)} too. Rename or remove one of the two sites.`,
      );
    else lines.set(site.name, line);
    problems.push(...messages.map((message) => ({ line, message })));
    sites.push(site);
  }
  return { sites, labels, problems };
}

function siteOf(cells: readonly string[], columns: readonly Column[]): Site {
  const labels = new Map<string, string>();
  const fields: Partial<Record<Field, string>> = {};
  for (const [index, cell] of cells.entries()) {
    const column = columns[index];
    if (cell === '' || typeof column !== 'object') continue;
    if ('field' in column) fields[column.field] = cell;
    // Spreadsheets save true as TRUE, which a label selector for "true" would not match.
    else labels.set(column.label, /^(TRUE|FALSE)$/.test(cell) ? cell.toLowerCase() : cell);
  }
  return { ...fields, name: fields.name ?? '', zones: fields.zones?.split(/\s*[,;\n]\s*/).filter(Boolean), labels };
}
