/** A word that is longer than this is cut into pieces, since a name may have no separators at all. */
const PIECE = /[^-_./:]{1,14}(?![^-_./:])[-_./:]?|[^-_./:]{4}|[^]/g;

const wordOf = (piece: string): string => piece.replace(/(?<=.)[-_.:]$/, '');

/**
 * Shortens names so that they still differ. Fleets name things alike, such as `retail-store-production-17`, and cutting
 * off the ends would leave only what they share. So this drops the words that a name shares with the others.
 */
export class Shortener {
  /** For each beginning of a name, the words with which names go on from there. `blue-v2` begins with `blue`. */
  readonly #next = new Map<string, Set<string>>();

  constructor(names: Iterable<string>) {
    for (const name of names) {
      let start = '';
      for (const piece of [...(name.match(PIECE) ?? []), '']) {
        this.#next.set(start, (this.#next.get(start) ?? new Set<string>()).add(wordOf(piece)));
        start += `${wordOf(piece)} `;
      }
    }
  }

  shorten(name: string, fits: (text: string) => boolean): string {
    if (fits(name)) return name;
    const pieces = name.match(PIECE) ?? [];
    const indexes = [...pieces.keys()];
    const words = pieces.map((piece) => `${wordOf(piece)} `);
    const forks = (index: number): boolean => (this.#next.get(words.slice(0, index).join(''))?.size ?? 0) > 1;
    // The last word tells too if a longer name goes on from there.
    const telling = indexes.filter((index) => forks(index) || (index === pieces.length - 1 && forks(index + 1)));
    // The later a piece that tells names apart, the more alike those names are, so it is the last to go. The other
    // pieces go from the middle outwards, but a namespace that all share goes first.
    const slash = pieces.findIndex((piece) => piece.endsWith('/'));
    const fromEnds = (index: number): number =>
      index <= slash ? pieces.length : Math.min(index - slash - 1, pieces.length - 0.5 - index);
    const shared = indexes.filter((index) => !telling.includes(index)).sort((a, b) => fromEnds(b) - fromEnds(a));
    const dropped = new Set<number>();
    const text = (): string =>
      pieces
        .map((piece, index) => (dropped.has(index) ? '…' : piece))
        .join('')
        .replace(/[-_.:]?…+/g, '…');
    for (const index of [...shared, ...telling].slice(0, -1)) {
      dropped.add(index);
      if (fits(text())) break;
    }
    return text();
  }
}
