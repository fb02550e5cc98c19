import { z } from 'zod';
import { quantity } from './schemas/cluster.js';
import { OWN_KINDS } from './schemas/own-kinds.js';

type JsonSchema = z.core.JSONSchema.BaseSchema;

/** The draft that editors support best. */
const DRAFT = 'http://json-schema.org/draft-07/schema#';

/**
 * Our `fields()` helper rejects unknown fields with a custom check, which zod cannot convert to JSON Schema. So this
 * sets `additionalProperties` and `required` by hand.
 */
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

/** A JSON Schema for each kind, as users write it. Only `gitmada validate` checks rules that span several fields. */
export function jsonSchemas(): Map<string, JsonSchema> {
  return new Map(
    OWN_KINDS.flatMap(({ apiVersion, kind, schema }) => {
      if (!schema) return [];
      const { properties, required = [], ...rest } = convert(schema);
      const whole: JsonSchema = {
        ...rest,
        $schema: DRAFT,
        title: kind,
        properties: {
          ...properties,
          apiVersion: { description: 'The API group and version.', const: apiVersion },
          kind: { description: 'The kind of this object.', const: kind },
        },
        required: ['apiVersion', 'kind', ...required],
      };
      return [[kind, whole] as const];
    }),
  );
}

/** One schema for any file of a source. It picks a kind's schema by apiVersion and kind, and accepts all other objects. */
export function sourceSchema(): JsonSchema {
  const allOf = [...jsonSchemas().values()].map(({ $schema, ...schema }): JsonSchema => {
    const { apiVersion = {}, kind = {} } = schema.properties ?? {};
    return { if: { type: 'object', properties: { apiVersion, kind }, required: ['apiVersion', 'kind'] }, then: schema };
  });
  return { $schema: DRAFT, title: 'An object in a gitmada source', allOf };
}
