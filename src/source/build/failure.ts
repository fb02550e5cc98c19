import type { DiagnosticCode } from '../../api/diagnostic-codes.js';
import { type Diagnostic, type SourceLocation, errorAt } from '../../api/diagnostics.js';
import { LoadCache } from '../load-cache.js';
import type { ParsedFile } from '../parse/parse-file.js';

/** Ends one Helm or Kustomize build. The other builds continue, so that the user sees every error at once. */
export class BuildError extends Error {
  constructor(readonly diagnostic: Diagnostic) {
    super(diagnostic.message);
  }
}

export function fail(location: SourceLocation | undefined, code: DiagnosticCode, message: string): never {
  throw new BuildError(errorAt(location, code, message));
}

export function failTransiently(location: SourceLocation | undefined, code: DiagnosticCode, message: string): never {
  throw new BuildError({ ...errorAt(location, code, message), transient: true });
}

export function orFail<Value>(value: Value | Diagnostic): Value {
  if (typeof value === 'object' && value !== null && 'severity' in value) throw new BuildError(value);
  return value;
}

/**
 * Runs a build, and turns a BuildError into a result with one diagnostic. An error without a file is reported at
 * `location`.
 */
export async function tryBuild(location: SourceLocation, build: () => Promise<ParsedFile>): Promise<ParsedFile> {
  try {
    return await build();
  } catch (error) {
    if (!(error instanceof BuildError)) throw error;
    const { diagnostic } = error;
    return {
      templates: [],
      declarations: [],
      diagnostics: [diagnostic.file ? diagnostic : { ...diagnostic, ...location }],
    };
  }
}

const RETRY_AFTER_MS = 10_000;
/**
 * Retries of a failing build may take at most this fraction of the hub's time, because the hub makes no decisions while
 * it builds. So a build that fails after 60 s is retried 10 minutes later.
 */
const RETRY_SHARE = 0.1;

/**
 * Caches build results by a digest of their inputs. Failures are cached too: a transient one until its retry time, and
 * any other until the inputs change.
 */
export class BuildCache<Value> extends LoadCache<{ readonly result: Promise<Value>; retryAt: number }> {
  build(key: string, make: () => Promise<Value>): Promise<Value> {
    const known = this.get(key);
    const started = performance.now();
    if (known && started < known.retryAt) return known.result;
    const entry = { result: make(), retryAt: Infinity };
    entry.result.catch((error: unknown) => {
      const now = performance.now();
      if (!(error instanceof BuildError)) entry.retryAt = now;
      else if (error.diagnostic.transient)
        entry.retryAt = now + Math.max(RETRY_AFTER_MS, (now - started) / RETRY_SHARE);
    });
    this.set(key, entry);
    return entry.result;
  }
}
