import { type OptionalRepoFlags, fleetReaderFor } from '../../admin/repository.js';
import { UsageError } from '../../base/usage-error.js';
import { explainResource } from '../../review/explain/explain.js';
import { findSubject } from '../../review/explain/stand-in.js';
import { explanationText } from '../../review/explain/text.js';
import { readFleet } from '../../status/read/read-fleet.js';
import { stalenessWarnings } from '../../status/read/warnings.js';
import { printData, say } from '../output.js';

export interface ExplainFlags extends OptionalRepoFlags {
  readonly namespace?: string;
  readonly output: string;
}

export async function explain(what: string, given: string | undefined, flags: ExplainFlags): Promise<void> {
  const [word, name, extra] = [...what.split('/'), ...(given === undefined ? [] : [given])];
  if (!word || !name || extra !== undefined)
    throw new UsageError('Name one resource as KIND/NAME, such as deployment/web, and its namespace with -n.');
  const live = await readFleet(await fleetReaderFor(flags));
  for (const line of stalenessWarnings(live, Date.now())) say(line);
  const { key, note } = findSubject(live, word, name, flags.namespace, Date.now());
  if (note !== undefined) say(note);
  const explanation = explainResource(live, key, Date.now());
  if (!explanation) throw new Error(`${word} "${name}" not found.`);
  if (flags.output === 'json') printData(explanation, 'json');
  else process.stdout.write(explanationText(explanation));
}
