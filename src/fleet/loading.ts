import { type Diagnostic, type SourceLocation, errorAt, sortDiagnostics } from '../api/diagnostics.js';
import { LINE_END } from '../base/text.js';
import { type Decision, decide } from '../decide/decide.js';
import { loadInterpreter } from '../kinds/load.js';
import type { LoadContext } from '../source/build/context.js';
import { readText } from '../source/files/read.js';
import type { SourceFile } from '../source/files/source-file.js';
import type { UsedPaths } from '../source/files/tree.js';
import { SourceLoader } from '../source/loader.js';
import { type ChartAccessFlags, chartAccessFrom, chartAccessFromEnv } from './credentials/charts.js';
import type { PinnedSource } from './fleet-state.js';
import { inputsFrom } from './inputs-from.js';
import { FleetContext } from './load-context.js';

export interface LoadedSource {
  /** Absent if the source has any error. */
  readonly usable?: Omit<PinnedSource, 'pin'>;
  /**
   * The source without its unavailable Charts. Set instead of `usable` if the only errors are Charts that cannot be
   * downloaded for now.
   */
  readonly partial?: LoadedSource['usable'];
  /** The files and folders that the load read. Set together with `usable` or `partial`. */
  readonly used?: UsedPaths;
  readonly hasCharts?: boolean;
  readonly diagnostics: readonly Diagnostic[];
}

/** By default, Charts are rendered for the status that each Cluster's file gives. */
export async function loadSource(
  files: readonly SourceFile[],
  loader = new SourceLoader({ chartAccess: chartAccessFromEnv() }),
  context: LoadContext = { fleet: new FleetContext('offline', 0).facts(true) },
): Promise<LoadedSource> {
  const { partial, source = partial, used, hasCharts, diagnostics } = await loader.load(files, context);
  if (!source) return { hasCharts, diagnostics };
  const { interpreter, problems } = await loadInterpreter(source.rules);
  if (problems.length === 0)
    return { [partial ? 'partial' : 'usable']: { source, interpreter }, used, hasCharts, diagnostics };
  const errors = problems.map(({ rule, message, line }) => {
    const location = source.rules.find((located) => located === rule)?.location;
    return errorAt(
      location && line ? locateInScript(files, location, rule.script, line) : location,
      'InvalidScript',
      message,
    );
  });
  return { diagnostics: sortDiagnostics([...diagnostics, ...errors]) };
}

/**
 * Maps a line of a Lua script to the line of the YAML file that contains the script. A folded block (`>`) joins lines
 * but changes only white space, so script and file are aligned by their other characters. For a script that is not
 * written as a block, returns the location of its key.
 */
function locateInScript(
  files: readonly SourceFile[],
  key: SourceLocation,
  script: string,
  line: number,
): SourceLocation {
  const squeeze = (text: string): string => text.replace(/\s+/g, '');
  const file = files.find(({ path }) => path === key.file);
  const text = file && readText(file);
  if (typeof text !== 'string') return key;
  const following = text.split(LINE_END).slice(key.line).map(squeeze);
  const whole = squeeze(script);
  if (!following.join('').startsWith(whole)) return key;
  // Lua reports an unexpected end of the script one position past its last character.
  let before = Math.min(squeeze(script.split('\n', line - 1).join('')).length, whole.length - 1);
  return { file: key.file, line: key.line + 1 + following.findIndex(({ length }) => (before -= length) < 0) };
}

/**
 * Decides as a new hub would if every Cluster were ready, without git or a cluster. Used by `validate` and `render`.
 */
export async function decideOffline(
  files: readonly SourceFile[],
  now: number,
  flags: ChartAccessFlags = {},
): Promise<LoadedSource & { decision?: Decision }> {
  const { usable, diagnostics } = await loadSource(files, new SourceLoader({ chartAccess: chartAccessFrom(flags) }));
  if (!usable) return { diagnostics };
  const decision = decide(inputsFrom('offline', usable, now));
  return { usable, decision, diagnostics: sortDiagnostics([...diagnostics, ...decision.diagnostics]) };
}
