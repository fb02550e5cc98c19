import pLimit from 'p-limit';
import type { EncryptedFile } from '../api/protocol/secrets.js';
import { digest } from '../base/json.js';
import { type Clock, systemClock } from '../runtime/clock.js';
import { type SopsProgramResult, decryptWithSops } from './sops-program.js';

const TIME_LIMIT_MS = 15_000;
const RETRY_AFTER_MS = 10_000;

interface Attempt {
  result: Promise<SopsProgramResult>;
  /** By the clock's elapsed time. Absent while sops runs, and once the result is final. */
  retryAt?: number;
}

/**
 * Opens SOPS files through a KMS or Vault, once each. The values stay in memory while a loaded source has the file, so
 * that a failover needs no answer from there. Only a file's first attempt is awaited. A failed one is repeated in the
 * background, so that a KMS that hangs does not hold up every step.
 */
export class RemoteKeys {
  readonly #attempts = new WeakMap<EncryptedFile, Attempt>();
  /** By the keys that they name: recent failures that took long, which the next files with those keys share. */
  readonly #outages = new Map<string, { readonly result: SopsProgramResult; readonly until: number }>();
  readonly #limit = pLimit(4);

  constructor(
    private readonly identities: readonly string[],
    private readonly env: NodeJS.ProcessEnv = process.env,
    private readonly clock: Clock = systemClock,
  ) {}

  open(file: EncryptedFile): Promise<SopsProgramResult> {
    const known = this.#attempts.get(file);
    if (!known) {
      const attempt: Attempt = { result: this.#run(file).then((result) => this.#finish(attempt, result)) };
      this.#attempts.set(file, attempt);
      return attempt.result;
    }
    if (this.clock.elapsed() >= (known.retryAt ?? Infinity)) {
      known.retryAt = undefined;
      void this.#run(file).then((result) => this.#finish(known, result));
    }
    return known.result;
  }

  #finish(attempt: Attempt, result: SopsProgramResult): SopsProgramResult {
    attempt.result = Promise.resolve(result);
    if (isUnavailable(result)) attempt.retryAt = this.clock.elapsed() + RETRY_AFTER_MS;
    return result;
  }

  #run(file: EncryptedFile): Promise<SopsProgramResult> {
    const { env, identities, clock } = this;
    const keys = digest(namesOfKeys(file));
    return this.#limit(async () => {
      const startedAt = clock.elapsed();
      const outage = this.#outages.get(keys);
      if (outage && startedAt < outage.until) return outage.result;
      this.#outages.delete(keys);
      const result = await decryptWithSops(file, { env, identities, timeLimitMs: TIME_LIMIT_MS });
      if (isUnavailable(result) && clock.elapsed() - startedAt > 1000)
        this.#outages.set(keys, { result, until: clock.elapsed() + RETRY_AFTER_MS });
      return result;
    });
  }
}

const isUnavailable = (result: SopsProgramResult): boolean => 'failure' in result && result.failure === 'Unavailable';

function namesOfKeys({ keyGroups }: EncryptedFile): unknown[] {
  const keys = keyGroups?.groups.flatMap((group) => Object.values(group).flat()) ?? [];
  return keys.map(({ enc, created_at, ...name }) => name);
}
