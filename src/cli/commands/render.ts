import { hasErrors } from '../../api/diagnostics.js';
import { stringifyYaml } from '../../base/yaml/index.js';
import { emptyLedger } from '../../decide/ledger/empty.js';
import type { ChartAccessFlags } from '../../fleet/credentials/charts.js';
import { decideOffline } from '../../fleet/loading.js';
import { readDirectory } from '../../source/directory.js';
import { FleetStatus } from '../../status/fleet-status.js';
import { bindingView, visibleBindings } from '../../status/objects/binding.js';
import { worksByCluster } from '../../status/objects/work.js';
import { formatDiagnostics, printData } from '../output.js';

export async function renderCommand(
  dir: string,
  { output, ...access }: ChartAccessFlags & { output: string },
): Promise<number> {
  const { decision, diagnostics } = await decideOffline(await readDirectory(dir), Date.now(), access);
  const ledger = decision?.ledger ?? emptyLedger('');
  const fleet = new FleetStatus(ledger, new Map());
  const bindings = visibleBindings(fleet).map((binding) => bindingView(binding, fleet));
  const works = worksByCluster(ledger);

  if (output === 'json') {
    printData({ bindings, works: Object.fromEntries(works), diagnostics }, output);
  } else {
    process.stdout.write(
      [...bindings, ...[...works.values()].flat()].map((view) => `---\n${stringifyYaml(view)}`).join(''),
    );
    process.stderr.write(formatDiagnostics(diagnostics, dir));
  }
  return hasErrors(diagnostics) ? 1 : 0;
}
