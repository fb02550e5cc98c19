const MIB = 2 ** 20;

/** Objects live in memory, so what a remote can make us hold is bounded. */
export const LIMITS = {
  responseBytes: 512 * MIB,
  objectBytes: 256 * MIB,
  /** Its headers and message, which are split into lines. */
  commitBytes: 16 * MIB,
  unpackedBytes: 1024 * MIB,
  packObjects: 2_000_000,
  /** Files and folders in one listing. A few small trees that repeat each other can name billions. */
  listedEntries: 1_000_000,
  listedPathBytes: 128 * MIB,
  pathDepth: 128,
  pathLength: 4096,
} as const;

export function formatMib(bytes: number): string {
  return `${Math.round(bytes / MIB)} MiB`;
}
