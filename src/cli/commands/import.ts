import { join } from 'node:path';
import { type ImportFlags, type ImportResult, importRepository } from '../../admin/import/import.js';
import { TOOL_NAMES, type Tool } from '../../api/kubernetes/other-tools.js';
import { SOPS_START } from '../../api/protocol/secrets.js';
import { shellWord } from '../../base/shell.js';
import { printable } from '../../base/table.js';
import { UsageError } from '../../base/usage-error.js';
import { plural } from '../../base/words.js';
import { formatDiagnostics, printData, say } from '../output.js';

const isTool = (name: string): name is Tool => Object.hasOwn(TOOL_NAMES, name);

export async function importCommand(tool: string, dir: string, flags: ImportFlags & { output: string }): Promise<void> {
  if (!isTool(tool)) throw new UsageError(`gitmada imports from flux, argocd or fleet, and not from "${tool}".`);
  const result = await importRepository(tool, dir, flags);
  const { out, files, clusters, entries, findings } = result;
  const held = entries.filter(({ heldBy }) => heldBy !== undefined).map(({ path }) => path);
  if (flags.output === 'json')
    printData({ out, files: [...files.keys()], clusters, held, diagnostics: findings }, flags.output);
  else {
    if (flags.dryRun) for (const path of files.keys()) process.stdout.write(`${printable(join(out, path))}\n`);
    process.stdout.write(formatDiagnostics(findings, dir));
  }
  const needed =
    findings.length === 0
      ? 'Everything was converted.'
      : `${plural(findings.length, 'thing needs', 'things need')} a hand.`;
  say(
    `${flags.dryRun ? 'Would write' : 'Wrote'} ${plural(files.size, 'file')} to ${out}, for ${plural(clusters.length, 'cluster')}. ${needed}`,
  );
  if (!flags.dryRun) nextSteps(tool, result, held.length).forEach((step, index) => say(`${index + 1}. ${step}`));
}

function nextSteps(tool: Tool, { out, files }: ImportResult, held: number): string[] {
  const mentions = (text: string): boolean =>
    [...files.values()].some((content) => Buffer.from(content).includes(text));
  const folder = shellWord(out);
  return [
    held > 0 && `Finish what is held back (${plural(held, 'folder')}), and uncomment it in ${join(out, 'fleet.yaml')}.`,
    `Make keys with "gitmada init ${folder} --clusters ''", and "gitmada join NAME --dir ${folder}" for each cluster.`,
    mentions(SOPS_START) &&
      'Add the hub\'s recipient to the encrypted files with "sops updatekeys", or give the hub the key that opens them.',
    `Run "gitmada validate ${folder}".`,
    `Install the hub, and run "gitmada agent --dry-run" for each cluster before you stop ${TOOL_NAMES[tool]}. See docs/guides/migrating.md.`,
    mentions('# disableHooks') &&
      'Remove disableHooks from each Chart once every cluster has adopted it. Its upgrade hooks then run.',
  ].filter((step) => step !== false);
}
