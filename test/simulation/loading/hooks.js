// Module hooks. They give the product its stand-ins, and switch a safeguard off in a mutant, so src/ needs no switches.

/** By importer and specifier. */
const STAND_INS = [
  ['/src/crypto/age.ts', 'age-encryption', './age.ts'],
  ['/src/crypto/age.ts', 'node:fs/promises', './node.ts'],
  ['/src/hub/sealer.ts', '../crypto/age-batch.js', './age.ts'],
  ['/src/source/loader.ts', 'node:timers/promises', './node.ts'],
];

let patches = [];

export function initialize(data) {
  patches = data.patches;
}

export function resolve(specifier, context, next) {
  const standIn = STAND_INS.find(([importer, name]) => name === specifier && context.parentURL?.endsWith(importer));
  return standIn ? { url: new URL(standIn[2], import.meta.url).href, shortCircuit: true } : next(specifier, context);
}

/** Patches apply to the compiled text, which has no types. */
export async function load(url, context, next) {
  const loaded = await next(url, context);
  let { source } = loaded;
  for (const [file, from, to] of patches.filter(([file]) => url.endsWith(`/src/${file}`))) {
    if (source.split(from).length !== 2) throw new Error(`A mutant needs src/${file} to hold this just once: ${from}`);
    source = source.replace(from, () => to);
  }
  return { ...loaded, source };
}
