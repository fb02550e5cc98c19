import { hasErrors } from '../../api/diagnostics.js';
import { plural } from '../../base/words.js';
import type { ChartAccessFlags } from '../../fleet/credentials/charts.js';
import { decideOffline } from '../../fleet/loading.js';
import { readDirectory } from '../../source/directory.js';
import { formatDiagnostics, printData, say } from '../output.js';

export async function validate(
  dir: string,
  { output, ...access }: ChartAccessFlags & { output: string },
): Promise<number> {
  const { usable, diagnostics } = await decideOffline(await readDirectory(dir), Date.now(), access);
  if (output === 'json') printData({ diagnostics }, output);
  else process.stdout.write(formatDiagnostics(diagnostics, dir));

  const errors = diagnostics.filter(({ severity }) => severity === 'error').length;
  const verdict = `${plural(errors, 'error')}, ${plural(diagnostics.length - errors, 'warning')}.`;
  const { clusters, policies, templates } = usable?.source ?? {};
  const read = clusters && policies && templates;
  say(
    read
      ? `${plural(clusters.length, 'cluster')}, ${plural(policies.length, 'policy', 'policies')}, ${plural(templates.size, 'resource')}: ${verdict}`
      : verdict,
  );
  return hasErrors(diagnostics) ? 1 : 0;
}
