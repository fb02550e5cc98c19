import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { jsonSchemas, sourceSchema } from '../../api/source/json-schema.js';
import { didYouMean } from '../../base/suggest.js';
import { UsageError } from '../../base/usage-error.js';

const textOf = (schema: object): string => `${JSON.stringify(schema, undefined, 2)}\n`;

/** The JSON Schemas by file name. `all.json` is not indented, since it only repeats the others. */
export function schemaFiles(): Map<string, string> {
  const kinds = [...jsonSchemas()].map(([kind, schema]) => [`${kind.toLowerCase()}.json`, textOf(schema)] as const);
  return new Map([...kinds, ['all.json', `${JSON.stringify(sourceSchema())}\n`]]);
}

export async function schema(kind: string | undefined, { write }: { readonly write?: string }): Promise<void> {
  if (write === undefined) {
    process.stdout.write(textOf(kind === undefined ? sourceSchema() : schemaOf(kind)));
    return;
  }
  const files = kind === undefined ? schemaFiles() : [[`${kind.toLowerCase()}.json`, textOf(schemaOf(kind))] as const];
  await mkdir(write, { recursive: true });
  for (const [name, text] of files) {
    await writeFile(join(write, name), text);
    process.stdout.write(`${join(write, name)}\n`);
  }
}

function schemaOf(word: string): object {
  const schemas = jsonSchemas();
  const kinds = [...schemas.keys()];
  const found = schemas.get(kinds.find((kind) => kind.toLowerCase() === word.toLowerCase()) ?? '');
  if (found) return found;
  throw new UsageError(
    `There is no schema for "${word}".${didYouMean(word, kinds) || ` The kinds are ${kinds.join(', ')}.`}`,
  );
}
