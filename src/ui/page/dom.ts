import type { CellState } from '../protocol.js';

/**
 * The symbol of each state, worst first. Symbols keep the states apart for people who cannot tell the colours apart.
 */
export const SIGNS: Record<CellState, string> = {
  Failed: '✕',
  Unhealthy: '!',
  Held: 'II',
  Deleting: '−',
  Silent: '?',
  Pending: '○',
  Progressing: '◐',
  Healthy: '✓',
};
export const CELL_STATES = Object.keys(SIGNS) as CellState[];

const STYLE_OF_OTHER_STATES = new Map<string, CellState>([
  ['Refused', 'Failed'],
  ['Halted', 'Failed'],
  ['Stuck', 'Unhealthy'],
  ['Waiting', 'Held'],
  ['Leaving', 'Deleting'],
  ['Complete', 'Healthy'],
]);

/**
 * The cell state whose colour and symbol to use for any state name, such as a Rollout's `Halted`. An unknown name looks
 * like Progressing.
 */
export const styleOf = (word: string): CellState =>
  CELL_STATES.find((state) => state === word) ?? STYLE_OF_OTHER_STATES.get(word) ?? 'Progressing';

/** Creates an element. String children become text nodes and are never parsed as HTML. */
export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string | undefined)[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child !== undefined));
  return element;
}

export function byId<Type extends HTMLElement = HTMLElement>(id: string): Type {
  return document.getElementById(id) as Type;
}

export function badge(word: string): HTMLElement {
  return make('span', `badge ${styleOf(word)}`, `${SIGNS[styleOf(word)]} ${word}`);
}

export function age(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

/**
 * Replaces only the children that changed, so that a refresh keeps the keyboard focus, selected text and a click in
 * progress.
 */
export function updateChildren(parent: HTMLElement, children: readonly Node[]): void {
  const focused = document.activeElement;
  const old = [...parent.childNodes];
  children.forEach((child, index) => {
    const before = old[index];
    if (!before) parent.append(child);
    else if (!before.isEqualNode(child)) before.replaceWith(child);
  });
  for (const extra of old.slice(children.length)) extra.remove();
  if (!(focused instanceof HTMLElement) || focused.isConnected) return;
  const successor = [...parent.querySelectorAll<HTMLElement>('[data-go]')].find(
    (each) => each.dataset.go === focused.dataset.go,
  );
  successor?.focus({ preventScroll: true });
}
