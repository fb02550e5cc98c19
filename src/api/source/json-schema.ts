import { z } from 'zod';
import { quantity } from './schemas/cluster.js';
import { OWN_KINDS } from './schemas/own-kinds.js';

type JsonSchema = z.core.JSONSchema.BaseSchema;

/** The draft that editors support best. */
const DRAFT = 'http://json-schema.org/draft-07/schema#';

/** What `fields` does in code, said in the schema. */
function closeObject({ shape, catchall }: z.core.$ZodObjectDef, json: JsonSchema): void {
  if (catchall?._zod.def.type !== 'custom') return;
  json.additionalProperties = false;
  const required = Object.entries(shape).filter(([, field]) => !z.safeParse(field, undefined).success);
  json.required = required.length > 0 ? required.map(([name]) => name) : undefined;
}

function convert(schema: z.ZodType): JsonSchema {
  return z.toJSONSchema(schema, {
    target: 'draft-7',
    io: 'input',
    unrepresentable: 'any',
    override: ({ zodSchema, jsonSchema }) => {
      const { def } = zodSchema._zod;
      if (def.type === 'object') closeObject(def, jsonSchema);
      if (Object.is(zodSchema, quantity)) Object.assign(jsonSchema, { type: ['string', 'number'] });
    },
  });
}

/** By kind, the shape in which each is written. Rules that span fields are left to `gitmada validate`. */
export function jsonSchemas(): Map<string, JsonSchema> {
  return new Map(
    OWN_KINDS.flatMap(({ apiVersion, kind, schema }) => {
      if (!schema) return [];
      const { properties, required = [], ...rest } = convert(schema);
      const whole: JsonSchema = {
        ...rest,
        $schema: DRAFT,
        title: kind,
        properties: { ...properties, apiVersion: { const: apiVersion }, kind: { const: kind } },
        required: ['apiVersion', 'kind', ...required],
      };
      return [[kind, whole] as const];
    }),
  );
}

/** For any file of a source. Objects of other kinds pass as they are. */
export function sourceSchema(): JsonSchema {
  const allOf = [...jsonSchemas().values()].map(({ $schema, ...schema }): JsonSchema => {
    const { apiVersion = {}, kind = {} } = schema.properties ?? {};
    return { if: { type: 'object', properties: { apiVersion, kind }, required: ['apiVersion', 'kind'] }, then: schema };
  });
  return { $schema: DRAFT, title: 'An object in a gitmada source', allOf };
}
