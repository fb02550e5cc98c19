/** Quotes text, if it needs quoting, so that a POSIX shell reads it as one argument. */
export const shellWord = (text: string): string =>
  /^[\w@%+:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
