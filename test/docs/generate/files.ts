import { schemaFiles } from '../../../src/cli/commands/schema.js';
import { annotationsPage, diagnosticsPage, reasonsPage } from './codes.js';
import { commandsPage } from './commands.js';
import { healthPage } from './health.js';
import { kindsPage } from './kinds.js';
import { metricsPage } from './metrics.js';

/** The text of every generated file, by its path from the top of the repository. */
export async function generatedFiles(): Promise<Map<string, string>> {
  return new Map([
    ['docs/reference/annotations.md', annotationsPage()],
    ['docs/reference/commands.md', commandsPage()],
    ['docs/reference/diagnostics.md', diagnosticsPage()],
    ['docs/reference/health.md', healthPage()],
    ['docs/reference/kinds.md', kindsPage()],
    ['docs/reference/metrics.md', await metricsPage()],
    ['docs/reference/reasons.md', reasonsPage()],
    ...[...schemaFiles()].map(([name, text]) => [`docs/schemas/${name}`, text] as const),
  ]);
}
