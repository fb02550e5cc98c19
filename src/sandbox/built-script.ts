import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/**
 * The absolute path of a compiled script under `dist/`. The path is the same whether the caller runs from `src/` or
 * `dist/`.
 */
export function builtScript(path: string): string {
  const file = fileURLToPath(new URL(`../../dist/${path}`, import.meta.url));
  if (!existsSync(file)) throw new Error(`${file} is missing. Run "npm run build".`);
  return file;
}
