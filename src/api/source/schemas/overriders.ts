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

/**
 * A patch may set its `value` to null or '', which `fields()` would drop as absent. So the value is wrapped in a list
 * before validation, and the `boxed` schema below unwraps it.
 */
function boxValue(patch: unknown): unknown {
  return isObject(patch) && patch.value !== undefined ? { ...patch, value: [patch.value] } : patch;
}
const boxed = z
  .custom<[Json]>()
  .transform(([value]) => value)
  .optional();

const patch = z.preprocess(
  boxValue,
  fields({
    path: pointer.describe(
      'A JSON Pointer, such as `/spec/replicas`. Write `~1` for `/` and `~0` for `~` in a key. In a list, `-` appends and `-1` is the last item. In a Secret, `/stringData/KEY` is the decoded `data.KEY`.',
    ),
    operator: operator.describe('The JSON Patch operation. `add` creates no missing parents.'),
    value: boxed.describe('The value to add or replace with.'),
  }),
);

const subPatch = z.preprocess(
  boxValue,
  fields({
    subPath: pointer.describe('A JSON Pointer into the document.'),
    operator: operator.describe('The JSON Patch operation.'),
    value: boxed.describe('The value to add or replace with. Leave it out with `remove`.'),
  }).check(
    rule(({ operator, value }, reject) => {
      if (operator !== 'remove' && value === undefined) reject(['value'], 'is required. Add it.', 'MissingField');
      if (operator === 'remove' && (value ?? null) !== null)
        reject(['value'], 'cannot be combined with remove. Leave it out.');
    }),
  ),
);

const field = fields({
  fieldPath: pointer.describe('A JSON Pointer to the string that holds the document.'),
  json: z
    .array(subPatch)
    .optional()
    .describe('Patches for a JSON document. The result is compact. Set either this or `yaml`.'),
  yaml: z
    .array(subPatch)
    .optional()
    .describe('Patches for a YAML document. The result has sorted keys and no comments.'),
}).check(
  rule(({ json = [], yaml = [] }, reject) => {
    if (json.length > 0 && yaml.length > 0) reject(['yaml'], 'cannot be combined with json. Keep one of them.');
    if (json.length + yaml.length === 0) reject([], 'changes nothing. List patches under json or yaml.');
  }),
);

const image = fields({
  component: z.enum(['Registry', 'Repository', 'Tag']).describe('The part of the image reference to change.'),
  operator: operator.describe('What to do with that part. `add` appends to its text.'),
  value: z.string().optional().describe('The new text.'),
  predicate: fields({ path: pointer.describe('A JSON Pointer to the image.') })
    .optional()
    .describe("Selects one image, in any kind. Defaults to the images of a workload's `containers`."),
});

const words = fields({
  containerName: z.string().describe('The container to change.'),
  operator: z.enum(['add', 'remove']).describe('`add` appends the items, and `remove` drops every equal item.'),
  value: z.array(z.string()).optional().describe('The items to add or remove.'),
});

/** Label values are validated in override.ts, because `${cluster.…}` is valid only if the policy enables substitution. */
export const overriders: z.ZodType<Overriders> = fields({
  imageOverrider: z.array(image).optional().describe('Changes the registry, repository or tag of images.'),
  commandOverrider: z.array(words).optional().describe("Changes a container's `command`."),
  argsOverrider: z.array(words).optional().describe("Changes a container's `args`."),
  labelsOverrider: z
    .array(
      fields({
        operator: operator.describe('What to do with the labels. `replace` changes only keys that exist.'),
        value: z.record(z.string(), z.string()).describe('The labels.'),
      }),
    )
    .optional()
    .describe("Changes the object's own labels, not those of its pods."),
  annotationsOverrider: z
    .array(
      fields({
        operator: operator.describe('What to do with the annotations. `replace` changes only keys that exist.'),
        value: annotationMap.describe('The annotations.'),
      }),
    )
    .optional()
    .describe("Changes the object's own annotations, not those of its pods."),
  fieldOverrider: z
    .array(field)
    .optional()
    .describe('Patches a JSON or YAML document inside a string, such as a file in a ConfigMap.'),
  plaintext: z.array(patch).optional().describe('Patches any field.'),
}).meta({ title: 'Overriders', description: 'Changes to a manifest, applied in the order of these fields.' });
