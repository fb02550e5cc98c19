import { jsonSchemas } from '../../../src/api/source/json-schema.js';
import { OWN_KINDS } from '../../../src/api/source/schemas/own-kinds.js';
import { code, page, table } from './markdown.js';

type Schema = Record<string, any>;

export interface Field {
  readonly path: string;
  readonly schema: Schema;
  readonly isRequired: boolean;
}

/** Every field under `schema`, depth first. With `stopAtTitles`, not those inside a named type such as LabelSelector. */
export function fieldsOf(schema: Schema, stopAtTitles = false, prefix = ''): Field[] {
  return Object.entries<Schema>(schema.properties ?? {}).flatMap(([name, field]) => {
    const path = prefix + name;
    const inner = field.items ?? field;
    const below =
      stopAtTitles && inner.title ? [] : fieldsOf(inner, stopAtTitles, `${path}${field.items ? '[]' : ''}.`);
    return [{ path, schema: field, isRequired: schema.required?.includes(name) ?? false }, ...below];
  });
}

const link = (name: string) => `[${name}](#${name.toLowerCase()})`;

function typeOf(schema: Schema): string {
  if (schema.title) return link(schema.title);
  if (schema.enum) return schema.enum.map(code).join(', ');
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(' or ');
  if (schema.additionalProperties) return `map of ${typeOf(schema.additionalProperties)}`;
  return [schema.type ?? 'any'].flat().join(' or ') + rangeOf(schema);
}

/** The bounds of 32-bit and larger integers are left out, since no user meets them. */
function rangeOf({ minimum, maximum }: Schema): string {
  if (!(minimum > -(2 ** 31))) return '';
  return maximum < 2 ** 31 - 1 ? `, ${minimum} to ${maximum}` : `, at least ${minimum}`;
}

function describe({ schema, isRequired }: Field): string {
  const hasDefault = schema.default !== undefined && typeof schema.default !== 'object';
  return `${isRequired ? 'Required. ' : ''}${schema.description}${hasDefault ? ` Defaults to ${code(schema.default)}.` : ''}`;
}

const isIgnored = ({ schema }: Field) => schema.description === 'Accepted and ignored.';

function fieldTable(fields: Field[]): string {
  const rows = fields
    .filter((field) => !isIgnored(field))
    .map((field) => [code(field.path), typeOf(field.schema), describe(field)]);
  const ignored = fields.filter(isIgnored).map(({ path }) => code(path));
  return (
    table(['Field', 'Type', 'Description'], rows) +
    (ignored.length > 0 ? `\n\nAccepted and ignored: ${ignored.join(', ')}.` : '')
  );
}

export function kindsPage(): string {
  const kinds = jsonSchemas();
  const firstWithTable = new Map<string, string>();
  const sections = [...kinds].map(([kind, schema]) => {
    const { apiVersion, namespaced } = OWN_KINDS.find((row) => row.kind === kind);
    const under = (prefix: string) => fieldsOf(schema, true).filter(({ path }) => path.startsWith(prefix));
    const fields = fieldTable([...under('spec.'), ...under('status')]);
    const twin = firstWithTable.get(fields);
    if (!twin) firstWithTable.set(fields, kind);
    const scope = `${code(apiVersion)}, ${namespaced ? 'namespaced' : 'cluster-scoped'}.`;
    return `## ${kind}\n\n${scope} ${schema.description}\n\n${twin ? `The fields are those of ${link(twin)}.` : fields}`;
  });
  const named = [...kinds.values()]
    .flatMap((schema) => fieldsOf(schema))
    .map(({ schema }) => schema.items ?? schema)
    .filter(({ title }) => title);
  const types = new Map(named.map((schema) => [schema.title, schema]));
  return page(
    'Kinds and fields',
    'src/api/source/schemas',
    `These kinds configure a fleet: ${[...kinds.keys()].map(link).join(', ')}.`,
    `Each has ${link('Metadata')}. A required field is required only where its parent is set. A duration has a unit, as in \`30s\`, \`10m\` or \`2h\`.`,
    ...sections,
    '## Shared types',
    ...[...types.keys()].sort().map((title) => `### ${title}\n\n${fieldTable(fieldsOf(types.get(title), true))}`),
  );
}
