const MIB = 2 ** 20;

/** Git objects are held in memory, so these limits bound how much memory a repository's contents can use. */
export const LIMITS = {
  responseBytes: 512 * MIB,
  objectBytes: 256 * MIB,
  /**
   * The size of a commit object itself, without its files. Lower than `objectBytes`, because parsing splits it into
   * lines.
   */
  commitBytes: 16 * MIB,
  unpackedBytes: 1024 * MIB,
  packObjects: 2_000_000,
  /**
   * The most files and folders that one tree may list, recursively. A few small trees that refer to each other
   * repeatedly (a "git bomb") can expand to billions of paths.
   */
  listedEntries: 1_000_000,
  listedPathBytes: 128 * MIB,
  pathDepth: 128,
  pathLength: 4096,
} as const;

export function formatMib(bytes: number): string {
  return `${Math.round(bytes / MIB)} MiB`;
}
