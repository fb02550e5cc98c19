import type { CellState } from '../protocol.js';

/** Worst first. Each has a sign of its own, so that colour is never the only clue. */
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

const ALIKE = new Map<string, CellState>([
  ['Refused', 'Failed'],
  ['Halted', 'Failed'],
  ['Stuck', 'Unhealthy'],
  ['Waiting', 'Held'],
  ['Leaving', 'Deleting'],
  ['Complete', 'Healthy'],
]);

/** The state whose look another word borrows. Gates and rollouts may bring words of their own. */
export const styleOf = (word: string): CellState =>
  CELL_STATES.find((state) => state === word) ?? ALIKE.get(word) ?? 'Progressing';

/** Strings become text nodes, never markup. */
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

/** Leaves the nodes that did not change, so that a refresh keeps the focus, selected text and a click under way. */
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
