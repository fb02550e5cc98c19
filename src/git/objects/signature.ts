const HEADER = 'gpgsig ';
/**
 * Far longer than any valid signature. Longer headers are truncated, because unfolding their lines would cost a lot of
 * memory.
 */
const LONGEST_SIGNATURE = 65_536;

/** Adds the signature to a commit as its last header, where git puts it. */
export function withSignature(commit: Buffer, signature: string): Buffer {
  const end = commit.indexOf('\n\n') + 1;
  return Buffer.concat([
    commit.subarray(0, end),
    Buffer.from(`${HEADER}${signature.trimEnd().replaceAll('\n', '\n ')}\n`),
    commit.subarray(end),
  ]);
}

/** Splits a commit into its signature and the bytes that were signed. Returns undefined for an unsigned commit. */
export function splitSignature(commit: Buffer): { signature: string; payload: Buffer } | undefined {
  const blankLine = commit.indexOf('\n\n');
  const headers = commit.toString('latin1', 0, blankLine < 0 ? commit.length : blankLine + 1);
  const start = headers.indexOf(`\n${HEADER}`) + 1;
  if (start === 0) return undefined;
  const length = headers.slice(start).search(/\n(?! )/) + 1;
  const end = start + Math.min(length, LONGEST_SIGNATURE);
  const signature = headers.slice(start + HEADER.length, end).replaceAll('\n ', '\n');
  return { signature, payload: Buffer.concat([commit.subarray(0, start), commit.subarray(start + length)]) };
}
