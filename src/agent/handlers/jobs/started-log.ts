import { z } from 'zod';
import { messageOf } from '../../../api/diagnostics.js';
import type { ShareReport } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import {
  SHARES_PER_PAGE,
  STARTED_PAGES,
  isStartedLine,
  isStartedPage,
  startedLine,
} from '../../../api/protocol/started-shares.js';
import { linesOf, linesStarting, sortedText } from '../../../base/sorted-lines.js';
import { Superseded } from '../../leader/superseded.js';
import type { RecordStore } from '../../records.js';

const PREFIX = 'gitmada-runs-';
const pageSchema = z.object({ serial: z.int().min(0), fleetId: z.string(), shares: z.string().refine(isStartedPage) });

interface Page {
  /** Goes up by one for each new page. The page's ConfigMap is this number modulo `STARTED_PAGES`. */
  serial: number;
  /** The fleet that these shares were run for. */
  fleetId: string;
  shares: string;
  version?: string;
  changed: boolean;
  /** Why the last write failed. */
  failure?: string;
}

const numberOf = ({ serial }: Pick<Page, 'serial'>): number => serial % STARTED_PAGES;
const nameOf = (page: Pick<Page, 'serial'>): string => PREFIX + numberOf(page);

/** False for a share that was withdrawn before any pod succeeded. It can run again without repeating work. */
function mayHaveRun({ state, succeeded = 0 }: ShareReport): boolean {
  return state !== 'NeverStarted' && state !== 'Expired' && (state !== 'Withdrawn' || succeeded > 0);
}

/**
 * The Job shares that this cluster has started. Unlike the inventory, the log outlives the Jobs. It is copied into each
 * report, so that a hub that has lost its ledger does not run them again.
 */
export class StartedLog {
  private constructor(
    private readonly records: RecordStore,
    /** Oldest first. */
    private readonly pages: Page[],
  ) {}

  static async load(records: RecordStore): Promise<StartedLog> {
    const pages = (await records.read('runs', pageSchema, PREFIX))
      .filter(({ name, value }) => name === nameOf(value))
      .map(({ version, value }) => ({ ...value, version, changed: false }));
    return new StartedLog(
      records,
      pages.sort((a, b) => a.serial - b.serial),
    );
  }

  /** `fleetId` is the fleet that the cluster belongs to now. */
  report(fleetId: string | undefined): Pick<Report, 'started' | 'foreignPages'> {
    const pages = this.pages.filter(({ shares }) => shares);
    const foreign = pages.filter((page) => page.fleetId !== fleetId).map(numberOf);
    return {
      started: new Map(pages.map((page) => [numberOf(page), page.shares])),
      foreignPages: foreign.length > 0 ? foreign : undefined,
    };
  }

  record(status: ShareReport, fleetId: string): void {
    const { id, state } = status;
    // Log the count only once the share has ended. A rising count would cost a ConfigMap write for each pod.
    const line = startedLine({ id, state, succeeded: state === 'Claimed' ? 0 : (status.succeeded ?? 0) });
    const wanted = mayHaveRun(status) && isStartedLine(line) ? [line] : [];
    const known = this.pages.findLast(
      (page) => page.fleetId === fleetId && linesStarting(page.shares, `${id} `).length > 0,
    );
    if (known ? wanted.length > 0 && known.shares.includes(`${line}\n`) : wanted.length === 0) return;
    const page = known ?? this.#pageWithRoom(fleetId);
    page.shares = sortedText([...linesOf(page.shares).filter((each) => !each.startsWith(`${id} `)), ...wanted]);
    page.changed = true;
  }

  /** Makes the next `writeChanged` write every page, in case someone has deleted their ConfigMaps. */
  markAllChanged(): void {
    for (const page of this.pages) page.changed = true;
  }

  /**
   * Stores each changed page in its ConfigMap. Calls must not overlap. If a page cannot be written, as under a quota,
   * this does not throw: the next call retries it, and `assertStored` blocks only the Jobs on that page.
   */
  async writeChanged(): Promise<void> {
    for (const page of this.pages.filter(({ changed }) => changed)) {
      const { serial, fleetId, shares, version } = page;
      page.changed = false;
      try {
        page.version = await this.records.write('runs', nameOf(page), version, { serial, fleetId, shares });
        page.failure = undefined;
      } catch (error) {
        page.changed = true;
        page.failure = messageOf(error);
        if (error instanceof Superseded) throw error;
      }
    }
  }

  /** Throws if the page that holds this share could not be written. Without `shareId`, throws if any page could not. */
  assertStored(shareId?: string): void {
    const holdsShare = ({ shares }: Page): boolean => !shareId || linesStarting(shares, `${shareId} `).length > 0;
    const page = this.pages.find((each) => each.failure !== undefined && holdsShare(each));
    if (page) throw new Error(`No Job starts until ConfigMap ${nameOf(page)} can be written: ${page.failure}`);
  }

  #pageWithRoom(fleetId: string): Page {
    const last = this.pages.at(-1);
    if (last?.fleetId === fleetId && linesOf(last.shares).length < SHARES_PER_PAGE) return last;
    const fresh = { serial: (last?.serial ?? -1) + 1, fleetId, shares: '', changed: true };
    const at = this.pages.findIndex((page) => numberOf(page) === numberOf(fresh));
    // Reuse the old page's object, because a write in flight will store the ConfigMap's new version on it.
    const [reused] = at < 0 ? [] : this.pages.splice(at, 1);
    const page = Object.assign(reused ?? {}, fresh);
    this.pages.push(page);
    return page;
  }
}
