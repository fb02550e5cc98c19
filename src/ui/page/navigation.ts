import { type Child, make } from './dom.js';
import { type PageView, type Typing, formatView, historyStep, parseView } from './url-state.js';

let typing: Typing | undefined;

const urlOf = (query: string): string => (query ? `?${query}` : location.pathname);
const queryWith = (changes: Partial<PageView>): string => formatView({ ...parseView(location.search), ...changes });

/** Changes the view, which fires `viewchange` on the window. `field` names the text field that is being typed in. */
export function go(changes: Partial<PageView>, field?: string): void {
  const query = queryWith(changes);
  const next = historyStep(queryWith({}), query, field, typing);
  typing = next.typing;
  // A URL may differ from its view, if it has unknown parameters.
  history[next.step ?? 'replaceState'](null, '', urlOf(query));
  dispatchEvent(new Event('viewchange'));
}

/** Makes a click on the element change the view. */
export function leadsTo<Type extends HTMLElement>(element: Type, changes: Partial<PageView>): Type {
  element.dataset.go = JSON.stringify(changes);
  return element;
}

/** A link to another view, which can also be copied or opened in a new tab. */
export function link(changes: Partial<PageView>, ...children: Child[]): HTMLElement {
  const anchor = leadsTo(make('a', '', ...children), changes);
  anchor.href = urlOf(queryWith(changes));
  return anchor;
}

export function follow(element: HTMLElement | null | undefined): void {
  if (element?.dataset.go) go(JSON.parse(element.dataset.go) as Partial<PageView>);
}

export function startNavigation(): void {
  addEventListener('click', (event) => {
    const element = event.target instanceof Element ? event.target.closest<HTMLElement>('[data-go]') : null;
    const opensTab = element instanceof HTMLAnchorElement && (event.ctrlKey || event.metaKey || event.shiftKey);
    if (!element || opensTab) return;
    event.preventDefault();
    follow(element);
  });
  addEventListener('focusout', () => (typing = undefined));
  addEventListener('popstate', () => {
    typing = undefined;
    dispatchEvent(new Event('viewchange'));
  });
}
