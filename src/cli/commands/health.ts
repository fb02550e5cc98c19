import { type JudgedObject, judgeObjects, unusedRuleNotes } from '../../admin/health/judge.js';
import { readObjects } from '../../admin/health/read-objects.js';
import { describeResource } from '../../api/kubernetes/identity.js';
import { formatTable } from '../../base/table.js';
import type { LoadedSource } from '../../fleet/loading.js';
import { builtinInterpreter } from '../../kinds/builtin.js';
import { formatDiagnostics, printData, say } from '../output.js';

export interface HealthFlags {
  readonly source?: string;
  readonly output: string;
}

export async function health(files: readonly string[], { source: dir, output }: HealthFlags): Promise<number> {
  const read = [];
  for (const file of files) read.push(await readObjects(file));
  const diagnostics = read.flatMap((each) => each.diagnostics);
  process.stderr.write(formatDiagnostics(diagnostics, ''));
  if (diagnostics.length > 0) return 1;

  const loaded = dir === undefined ? { interpreter: builtinInterpreter, source: undefined } : await load(dir);
  if (!loaded) return 1;
  const objects = read.flatMap((each) => each.objects);
  const items = judgeObjects(objects, loaded.interpreter.at(Date.now()), loaded.source);
  if (loaded.source) unusedRuleNotes(objects, loaded.source).forEach(say);
  if (output === 'json') printData({ items }, output);
  else if (items.length === 0) say('The input holds no objects.');
  else process.stdout.write(formatTable([['RESOURCE', 'HEALTH', 'REASON', 'MESSAGE'], ...items.map(rowOf)]));
  return 0;
}

/** A Chart that cannot be downloaded for now is reported, and the rest of the source is used. */
async function load(dir: string): Promise<LoadedSource['usable']> {
  const [{ loadSource }, { readDirectory }] = await Promise.all([
    import('../../fleet/loading.js'),
    import('../../source/directory.js'),
  ]);
  const { partial, usable = partial, diagnostics } = await loadSource(await readDirectory(dir));
  const errors = diagnostics.filter(({ severity }) => severity === 'error');
  process.stderr.write(formatDiagnostics(errors, dir));
  return usable;
}

function rowOf({ resource, health, reason, message }: JudgedObject): string[] {
  return [describeResource(resource), health, reason ?? '', message ?? ''];
}
