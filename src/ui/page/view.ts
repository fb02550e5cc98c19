const NAMES = ['q', 'namespace', 'clusters', 'state', 'by', 'sort', 'resource', 'cluster'] as const;

/** The filters and the selection. They live in the URL, so that a view can be shared. */
export type PageView = Record<(typeof NAMES)[number], string>;

export function currentView(): PageView {
  const query = new URLSearchParams(location.search);
  return Object.fromEntries(NAMES.map((name) => [name, query.get(name) ?? ''])) as PageView;
}

export function changeView(changes: Partial<PageView>, how: 'pushState' | 'replaceState'): void {
  const query = new URLSearchParams(
    Object.entries({ ...currentView(), ...changes }).filter(([, value]) => value),
  ).toString();
  history[how](null, '', query ? `?${query}` : location.pathname);
}

/** Makes a click on the element change the view. */
export function leadsTo<Type extends HTMLElement>(element: Type, changes: Partial<PageView>): Type {
  element.dataset.go = JSON.stringify(changes);
  return element;
}
