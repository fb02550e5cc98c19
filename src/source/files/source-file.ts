/** One entry of a source tree, from a commit or from a folder on disk. */
export interface SourceFile {
  /** Relative to the source's root, with forward slashes. */
  readonly path: string;
  readonly kind: 'file' | 'symlink' | 'submodule';
  /** Names the content, as a blob id does. A file without one is parsed on every load. */
  readonly id?: string;
  /** In bytes, where that is known without reading it. */
  readonly size?: number;
  /** The content, or a link's target. */
  read(): Uint8Array;
}

export const MAX_FILES = 200_000;
export const MAX_FILE_BYTES = 16 * 1024 * 1024;
