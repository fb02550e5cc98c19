import { z } from 'zod';
import { isObject, type Json } from '../../../base/json.js';
import type { Overriders } from '../override.js';
import { fields, rule } from './check.js';
import { annotationMap } from './names.js';

const operator = z.enum(['add', 'remove', 'replace']);

const pointer = z.string().check(
  rule((path, reject) => {
    if (!path.startsWith('/')) reject([], 'must be a path that starts with "/", such as /spec/replicas.');
    else if (/~(?![01])/.test(path)) reject([], 'has a stray "~". Write ~1 for a "/" within a key, and ~0 for a "~".');
  }),
);

/** In a patch, null and '' are values. A box carries them past `fields`, which would take them as absent. */
function boxValue(patch: unknown): unknown {
  return isObject(patch) && patch.value !== undefined ? { ...patch, value: [patch.value] } : patch;
}
const boxed = z
  .custom<[Json]>()
  .transform(([value]) => value)
  .optional();

const patch = z.preprocess(boxValue, fields({ path: pointer, operator, value: boxed }));

const subPatch = z.preprocess(
  boxValue,
  fields({ subPath: pointer, operator, value: boxed }).check(
    rule(({ operator, value }, reject) => {
      if (operator !== 'remove' && value === undefined) reject(['value'], 'is required. Add it.', 'MissingField');
      if (operator === 'remove' && (value ?? null) !== null)
        reject(['value'], 'cannot be combined with remove. Leave it out.');
    }),
  ),
);

const field = fields({
  fieldPath: pointer,
  json: z.array(subPatch).optional(),
  yaml: z.array(subPatch).optional(),
}).check(
  rule(({ json = [], yaml = [] }, reject) => {
    if (json.length > 0 && yaml.length > 0) reject(['yaml'], 'cannot be combined with json. Keep one of them.');
    if (json.length + yaml.length === 0) reject([], 'changes nothing. List patches under json or yaml.');
  }),
);

const image = fields({
  component: z.enum(['Registry', 'Repository', 'Tag']),
  operator,
  value: z.string().optional(),
  predicate: fields({ path: pointer }).optional(),
});

const words = fields({
  containerName: z.string(),
  operator: z.enum(['add', 'remove']),
  value: z.array(z.string()).optional(),
});

/** Labels may hold variables, so they are checked with the policy, which knows whether those are filled in. */
export const overriders: z.ZodType<Overriders> = fields({
  imageOverrider: z.array(image).optional(),
  commandOverrider: z.array(words).optional(),
  argsOverrider: z.array(words).optional(),
  labelsOverrider: z.array(fields({ operator, value: z.record(z.string(), z.string()) })).optional(),
  annotationsOverrider: z.array(fields({ operator, value: annotationMap })).optional(),
  fieldOverrider: z.array(field).optional(),
  plaintext: z.array(patch).optional(),
});
