// Module hooks. They give the product its stand-ins, and switch a safeguard off in a mutant, so src/ needs no switches.
import { transpile } from '../../support/typescript-hooks.js';

/** By importer and specifier. */
const STAND_INS = [
  ['/src/crypto/age.ts', 'age-encryption', './age.ts'],
  ['/src/crypto/age.ts', 'node:fs/promises', './node.ts'],
  ['/src/crypto/ssh-signature.ts', 'node:crypto', './signatures.ts'],
  ['/src/secrets/sealer.ts', '../crypto/age-batch.js', './age.ts'],
  ['/src/agent/restart/key.ts', 'node:crypto', './node.ts'],
  ['/src/source/helm/releases/renderer.ts', '../masking/index.js', './helm.ts'],
  ['/src/secrets/chart-values/helm-releases.ts', '../../source/helm/masking/real-values.js', './helm.ts'],
  ['/src/secrets/chart-values/release-renderer.ts', 'node:crypto', './helm.ts'],
  ['/src/source/loader.ts', 'node:timers/promises', './node.ts'],
  ['/src/hub/read/source-chooser.ts', './source-choice.js', './slow-loads.ts'],
];

const LUA_LOADER = '/src/kinds/load.ts';

/** TypeScript with the mutants in it, by the URL of the file that it replaces. */
let patched = {};

export function initialize(data) {
  patched = data.patched;
}

export function resolve(specifier, context, next) {
  const standIn = STAND_INS.find(([importer, name]) => name === specifier && context.parentURL?.endsWith(importer));
  return standIn ? { url: new URL(standIn[2], import.meta.url).href, shortCircuit: true } : next(specifier, context);
}

export async function load(url, context, next) {
  if (url in patched) return { format: 'module', source: await transpile(patched[url]), shortCircuit: true };
  const loaded = await next(url, context);
  return url.endsWith(LUA_LOADER) ? { ...loaded, source: withLoadedLua(loaded.source) } : loaded;
}

/** The product imports its Lua VM on first use, which takes turns of the event loop. A history has none. */
function withLoadedLua(source) {
  return source.replace(/await import\(.*?\)/, 'globalThis.loadedLua');
}
