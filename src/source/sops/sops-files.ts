import type { Diagnostic } from '../../api/diagnostics.js';
import { type EncryptedFile, tokensOf } from '../../api/protocol/secrets.js';
import { isChartToken } from '../../api/protocol/chart-tokens.js';
import type { Source } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import { digest } from '../../base/json.js';
import { decodeFile, readBytes } from '../files/read.js';
import type { SourceFile } from '../files/source-file.js';
import { LoadCache } from '../load-cache.js';
import { maskGeneratorFile } from './generator-files.js';
import { type Masked, maskSops, maskSopsValues } from './mask.js';

function read(file: SourceFile): { content: Uint8Array | Diagnostic; encrypted?: EncryptedFile } {
  const content = readBytes(file);
  const text = content instanceof Uint8Array ? decodeFile(file.path, content) : undefined;
  if (typeof text !== 'string') return { content };
  const masked = maskGeneratorFile(file.path, text) ?? maskSops(file.path, text);
  if ('refusal' in masked) return { content: masked.refusal };
  return masked.encrypted ? { content: Buffer.from(masked.text), encrypted: masked.encrypted } : { content };
}

/**
 * Replaces SOPS ciphertext with tokens for the loader, and remembers which files had any. That record is needed even
 * when a build is served from a cache and reads no file.
 */
export class SopsFiles {
  /** Keyed by content id and path. A file without an id is kept in `#unnamed`, by object identity. */
  readonly #named = new LoadCache<EncryptedFile[]>();
  readonly #unnamed = new WeakMap<SourceFile, EncryptedFile[]>();
  readonly #valuesFiles = new LoadCache<Masked>();

  /** The text of a Chart's values file, with tokens. The same text gives the same object, as in `contentOf`. */
  valuesOf(path: string, text: string): Masked {
    return ensure(this.#valuesFiles, digest([path, text]), () => maskSopsValues(path, text));
  }

  /** A file's content, with a placeholder token in place of each value that SOPS encrypted. */
  contentOf(file: SourceFile): Uint8Array | Diagnostic {
    const { content, encrypted } = read(file);
    // Keep the same object for the same file. The hub remembers by it what a KMS has opened.
    const found = this.#known(file) ?? (encrypted ? [encrypted] : []);
    if (file.id === undefined) this.#unnamed.set(file, found);
    else this.#named.set(`${file.id}\0${file.path}`, found);
    return content;
  }

  #known(file: SourceFile): EncryptedFile[] | undefined {
    return file.id === undefined ? this.#unnamed.get(file) : this.#named.get(`${file.id}\0${file.path}`);
  }

  /**
   * The SOPS files that a source depends on: those in `used`, and any other file in `all` that supplies a token in the
   * source's Secrets. Files that nothing reads are left out, so the hub needs no key for them.
   */
  of(source: Source, used: readonly SourceFile[], all: readonly SourceFile[]): EncryptedFile[] {
    const encryptedIn = (file: SourceFile): EncryptedFile[] => {
      if (file.kind === 'file' && !this.#known(file)) this.contentOf(file);
      return this.#known(file) ?? [];
    };
    const missing = new Set(
      [...source.templates.values()].flatMap(({ variants }) =>
        variants.flatMap(({ manifest }) =>
          tokensOf(manifest).flatMap(([, token]) => (isChartToken(token) ? [] : token)),
        ),
      ),
    );
    const supplies = ({ values }: EncryptedFile): boolean =>
      values.filter((value) => 'token' in value && missing.delete(value.token)).length > 0;

    const found = [...new Set(used.flatMap(encryptedIn))];
    found.forEach(supplies);
    for (const file of all) if (missing.size > 0) found.push(...encryptedIn(file).filter(supplies));
    for (const cache of [this.#named, this.#valuesFiles]) cache.endLoad();
    return found;
  }
}
