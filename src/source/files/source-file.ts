/** One entry of a source tree, from a commit or from a folder on disk. */
export interface SourceFile {
  /** Relative to the source's root, with forward slashes. */
  readonly path: string;
  readonly kind: 'file' | 'symlink' | 'submodule';
  /**
   * Identifies the content, such as a git blob id. It is the cache key, so a file without an id is parsed on every
   * load.
   */
  readonly id?: string;
  /** The size in bytes, if that is known without reading the file. */
  readonly size?: number;
  /** For a Helm chart's Chart.yaml on disk: the files in its `charts/` folder that git ignores. */
  readonly ignoredDependencies?: () => SourceFile[];
  /** The content, or a link's target. */
  read(): Uint8Array;
}

export const MAX_FILES = 200_000;
export const MAX_FILE_BYTES = 16 * 1024 * 1024;
