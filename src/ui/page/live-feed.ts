import type { FeedStatus, GridSnapshot } from '../protocol.js';
import { fetchApi } from './api.js';
import { age } from './words.js';

const POLL_MS = 2000;
/** A git request that hangs raises no error, so the page also warns when its data is this much older than expected. */
const SLOW_READ_MS = 20_000;

/** Polls the server, and knows how old the data is. */
export class LiveFeed {
  status?: FeedStatus;
  latest?: { readonly snapshot: GridSnapshot; readonly version: string; readonly readAt: number };
  #isLost = false;
  /** How far the server's clock is ahead of the browser's. */
  #skewMs = 0;

  constructor(readonly onChange: () => void) {}

  now(): number {
    return Date.now() + this.#skewMs;
  }

  /** Why the page is not live. Empty if it is. */
  get staleness(): string {
    const { status, latest } = this;
    const dataAge = latest ? this.now() - latest.readAt : 0;
    const old = latest ? ` What you see is ${age(dataAge)} old.` : '';
    if (this.#isLost) return `"gitmada ui" does not answer. Check that it is still running.${old}`;
    if (status?.error) return `The fleet cannot be read.${old} ${status.error}`;
    return status && dataAge > 2 * status.intervalMs + SLOW_READ_MS ? `The repository is slow to answer.${old}` : '';
  }

  async poll(): Promise<void> {
    try {
      const { version, now, readAt = 0 } = (this.status = await fetchApi<FeedStatus>('feed'));
      this.#skewMs = now - Date.now();
      if (version !== undefined) {
        const snapshot =
          version === this.latest?.version ? this.latest.snapshot : await fetchApi<GridSnapshot>('fleet');
        this.latest = { snapshot, version, readAt };
      }
      this.#isLost = false;
    } catch {
      this.#isLost = true;
    }
    setTimeout(() => void this.poll(), Math.min(POLL_MS, Math.max(250, this.status?.intervalMs ?? POLL_MS)));
    this.onChange();
  }
}
