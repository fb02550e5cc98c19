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
import { Superseded } from '../../leader/lease.js';
import type { Records } from '../../records.js';

const PREFIX = 'gitmada-runs-';
const pageSchema = z.object({ serial: z.int().min(0), fleetId: z.string(), shares: z.string().refine(isStartedPage) });

interface Page {
  /** Counts all pages that were ever begun. */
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

/** A share that was given back before anything succeeded can be run again without repeating work. */
function mayHaveRun({ state, succeeded = 0 }: ShareReport): boolean {
  return state !== 'NeverStarted' && state !== 'Expired' && (state !== 'Withdrawn' || succeeded > 0);
}

/** The shares that this cluster has started. Unlike the inventory it outlives their Jobs, for a hub that lost its ledger. */
export class StartedLog {
  private constructor(
    private readonly records: Records,
    /** Oldest first. */
    private readonly pages: Page[],
  ) {}

  static async load(records: Records): Promise<StartedLog> {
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

  record(slot: ShareReport, fleetId: string): void {
    const { id, state } = slot;
    // A count that is still rising would cost a write for each pod.
    const line = startedLine({ id, state, succeeded: state === 'Claimed' ? 0 : (slot.succeeded ?? 0) });
    const wanted = mayHaveRun(slot) && isStartedLine(line) ? [line] : [];
    const known = this.pages.findLast(
      (page) => page.fleetId === fleetId && linesStarting(page.shares, `${id} `).length > 0,
    );
    if (known ? wanted.length > 0 && known.shares.includes(`${line}\n`) : wanted.length === 0) return;
    const page = known ?? this.#pageWithRoom(fleetId);
    page.shares = sortedText([...linesOf(page.shares).filter((each) => !each.startsWith(`${id} `)), ...wanted]);
    page.changed = true;
  }

  /** Has the next write restore pages that were deleted. */
  markAllChanged(): void {
    for (const page of this.pages) page.changed = true;
  }

  /** One call at a time. A page that is refused, as by a quota, is tried again by the next, and holds up only its Jobs. */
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

  /** Throws if the last write failed for the page with this share, or without `shareId` for any page. */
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
    // The object is reused, since a write that is under way will put the ConfigMap's version on it.
    const [reused] = at < 0 ? [] : this.pages.splice(at, 1);
    const page = Object.assign(reused ?? {}, fresh);
    this.pages.push(page);
    return page;
  }
}
