import type { ResourceKey } from '../api/kubernetes/identity.js';
import type { WorkReport } from '../api/protocol/report.js';

/**
 * One parsed file of a status branch's works/ folder. `indexes` maps a resource to its position in `reports`. Clusters
 * that run the same resources share one `indexes` map, which saves memory.
 */
export interface ReportShard {
  readonly indexes: ReadonlyMap<ResourceKey, number>;
  readonly reports: readonly WorkReport[];
}

export function shardOfEntries(entries: readonly [ResourceKey, WorkReport][]): ReportShard {
  return { indexes: new Map(entries.map(([key], at) => [key, at])), reports: entries.map(([, report]) => report) };
}

const [FILE_START, ENTRY_END, FILE_END] = ['{\n', '\n  },\n', '\n  }\n}\n'];
/**
 * ShardReader does not check a report's limits on size and number of values, so it takes only files that are too small
 * to exceed them. Larger files go to `parseJson`, which does check.
 */
const LONGEST_FILE_BYTES = 2 ** 18;

/**
 * Reads the same shard file of one cluster after another, and parses only the entries that differ from the previous
 * cluster's. A per-cluster override makes most files differ, but only in a few entries. Reading 300 clusters takes 0.46
 * s this way, against 1.1 s when each file is parsed whole.
 */
export class ShardReader {
  #texts: readonly string[] = [];
  #last: ReportShard = shardOfEntries([]);

  /** `parse` validates a JSON object of Work reports and returns its entries, or throws. */
  constructor(private readonly parse: (json: string) => [ResourceKey, WorkReport][]) {}

  /**
   * Returns undefined unless the file is valid and formatted exactly as agents write it. The caller then parses it
   * whole.
   */
  read(data: Buffer): ReportShard | undefined {
    const file = data.length <= LONGEST_FILE_BYTES ? data.toString() : '';
    if (!file.startsWith(FILE_START) || !file.endsWith(FILE_END)) return undefined;
    const texts = file.slice(FILE_START.length, -FILE_END.length).split(ENTRY_END);
    const [keys, reports] = [[...this.#last.indexes.keys()], this.#last.reports.slice(0, texts.length)];
    let hasSameKeys = keys.length === texts.length;
    for (const [at, text] of texts.entries()) {
      if (text === this.#texts[at]) continue;
      const [entry, another] = this.#entriesOf(text);
      if (!entry || another) return undefined;
      hasSameKeys &&= keys[at] === entry[0];
      [keys[at], reports[at]] = entry;
    }
    const indexes = hasSameKeys ? this.#last.indexes : new Map(texts.map((_, at) => [keys[at] ?? '', at]));
    if (indexes.size < texts.length) return undefined;
    this.#texts = texts;
    return (this.#last = { indexes, reports });
  }

  #entriesOf(text: string): [ResourceKey, WorkReport][] {
    try {
      return this.parse(`{${text}}}`);
    } catch {
      return [];
    }
  }
}
