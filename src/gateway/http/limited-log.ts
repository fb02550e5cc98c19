import { ensure } from '../../base/collections.js';
import type { TokenBucket } from '../../base/token-bucket.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import { bucketFor } from './limits.js';

const LINES = { perSecond: 0.2, burst: 20 };
const REPEAT_AFTER_MS = 300_000;

interface Written {
  readonly lines: TokenBucket;
  /** By cluster, oldest first. */
  readonly times: Map<string | undefined, number>;
  skipped: number;
}

/**
 * Logs what callers from outside can cause at will. Each text has its own rate, so that a flood of one hides no other,
 * and is repeated for a cluster only after five minutes.
 */
export class LimitedLog {
  readonly #byText = new Map<string, Written>();

  constructor(
    private readonly logger: Logger,
    private readonly clock: Pick<Clock, 'elapsed'>,
  ) {}

  warn(fields: { readonly cluster?: string } & Record<string, unknown>, text: string): void {
    const now = this.clock.elapsed();
    const written = ensure(this.#byText, text, (): Written => ({
      lines: bucketFor(LINES),
      times: new Map(),
      skipped: 0,
    }));
    for (const [cluster, at] of written.times) {
      if (now - at < REPEAT_AFTER_MS) break;
      written.times.delete(cluster);
    }
    if (written.times.has(fields.cluster) || !written.lines.take(now)) return void written.skipped++;
    written.times.set(fields.cluster, now);
    this.logger.warn({ ...fields, ...(written.skipped > 0 && { skipped: written.skipped }) }, text);
    written.skipped = 0;
  }
}
