import { GitError } from '../errors.js';

const KEY = /^[A-Za-z0-9][A-Za-z0-9-]*$/;

/** Builds a commit message that ends in `Key: value` trailers, as `git interpret-trailers` reads them. */
export function formatMessage(subject: string, trailers: Readonly<Record<string, string>>): string {
  checkOneLine('subject', subject);
  const lines = Object.entries(trailers).map(([key, value]) => {
    if (!KEY.test(key)) throw new GitError('InvalidInput', `${JSON.stringify(key)} cannot name a commit trailer.`);
    checkOneLine(`trailer ${key}`, value);
    return `${key}: ${value}\n`;
  });
  return lines.length > 0 ? `${subject}\n\n${lines.join('')}` : `${subject}\n`;
}

/**
 * Parses the trailers in a message's last paragraph, unless that paragraph is the subject. If a key repeats, the last
 * value wins.
 */
export function parseTrailers(message: string): Map<string, string> {
  const text = message.replaceAll('\r\n', '\n').trimEnd();
  const start = text.lastIndexOf('\n\n');
  const trailers = new Map<string, string>();
  for (const line of start < 0 ? [] : text.slice(start + 2).split('\n')) {
    const colon = line.indexOf(':');
    const key = line.slice(0, colon);
    if (colon > 0 && KEY.test(key)) trailers.set(key, line.slice(colon + 1).trim());
  }
  return trailers;
}

function checkOneLine(what: string, text: string): void {
  if (/[\r\n\0]/.test(text)) throw new GitError('InvalidInput', `A commit's ${what} must be a single line of text.`);
}
