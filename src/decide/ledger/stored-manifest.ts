import { z } from 'zod';
import type { Manifest } from '../../api/kubernetes/identity.js';
import { YamlError } from '../../base/yaml/error.js';
import { parseStoredYaml } from '../../base/yaml/index.js';

const namedObject = z.object({ apiVersion: z.string(), kind: z.string(), metadata: z.object({ name: z.string() }) });

/** A manifest in a JSON record is stored as YAML text, because `JSON.parse` would round a 64-bit integer in it. */
export const storedManifest = z
  .string()
  .transform(tryParseYaml)
  .pipe(z.custom<Manifest>((value) => namedObject.safeParse(value).success));

function tryParseYaml(text: string): unknown {
  try {
    return parseStoredYaml(text);
  } catch (error) {
    if (error instanceof YamlError) return undefined;
    throw error;
  }
}
