import type { OptionalRepoFlags } from '../../admin/source-folder.js';
import { identityOf } from '../../api/kubernetes/identity.js';
import { didYouMean } from '../../base/suggest.js';
import { UsageError } from '../../base/usage-error.js';
import { explainResource } from '../../review/explain/explain.js';
import { explanationText } from '../../review/explain/text.js';
import { resolveKind } from '../../status/get/kind-names.js';
import { type LiveFleet, readFleet } from '../../status/read/read-fleet.js';
import { printData } from '../output.js';
import { warnOfStaleness } from './get.js';
import { readerFrom } from './status.js';

export interface ExplainFlags extends OptionalRepoFlags {
  readonly namespace?: string;
  readonly output: string;
}

export async function explain(what: string, given: string | undefined, flags: ExplainFlags): Promise<void> {
  const [word, name, extra] = [...what.split('/'), ...(given === undefined ? [] : [given])];
  if (!word || !name || extra !== undefined)
    throw new UsageError('Name one resource as KIND/NAME, such as deployment/web, and its namespace with -n.');
  const live = await readFleet(await readerFrom(flags));
  warnOfStaleness({ ...live, now: Date.now() });
  const explanation = explainResource(live, findKey(live, word, name, flags.namespace), Date.now());
  if (!explanation) throw new Error(`${word} "${name}" not found.`);
  if (flags.output === 'json') printData(explanation, 'json');
  else process.stdout.write(explanationText(explanation));
}

/** Without a namespace, the one in `default` is meant, or else the only one of that name. */
function findKey({ source, fleet }: LiveFleet, word: string, name: string, namespace: string | undefined): string {
  const all = [...new Set([...source.templates.keys(), ...fleet.ledger.bindings.keys()])].map((key) => ({
    key,
    ...identityOf(key),
  }));
  // The last resource of a custom kind may have left the source and still be waiting.
  const gone = all.find(({ kind }) => kind.toLowerCase() === word.toLowerCase());
  let kind: { group: string; kind: string };
  try {
    kind = resolveKind(word, source);
  } catch (error) {
    if (!gone && /^charts?$/i.test(word))
      throw new Error(
        `Each resource of a Chart is placed by itself. Explain one of those in "gitmada get chart ${name} -o yaml".`,
        { cause: error },
      );
    if (!gone || source.templates.has(gone.key)) throw error;
    kind = gone;
  }
  const ofKind = all.filter((each) => each.kind === kind.kind && each.group === kind.group);
  const named = ofKind.filter((each) => each.name === name);
  const found = named.find((each) => each.namespace === '' || each.namespace === (namespace ?? 'default'));
  const [only, another] = named;
  const key = found?.key ?? (namespace === undefined && !another ? only?.key : undefined);
  if (key !== undefined) return key;
  if (!only)
    throw new Error(
      `${kind.kind} "${name}" not found.${didYouMean(
        name,
        ofKind.map((each) => each.name),
      )}`,
    );
  const choices = named.slice(0, 10).map((each) => `-n ${each.namespace}`);
  throw new Error(
    `${kind.kind} "${name}" not found in the namespace ${namespace ?? 'default'}. Try ${choices.join(' or ')}.`,
  );
}
