import type { Selection } from '../protocol.js';

export const FILTERS = ['q', 'namespace', 'clusters', 'state', 'by', 'sort'] as const;
export const SELECTION = ['resource', 'cluster', 'rollout'] as const;
export const PARAMETERS = [...FILTERS, ...SELECTION];

/** The filters and the selection. They live in the URL, so that a view can be shared. */
export type PageView = Readonly<Record<(typeof PARAMETERS)[number], string>>;

export function parseView(search: string): PageView {
  const query = new URLSearchParams(search);
  return Object.fromEntries(PARAMETERS.map((name) => [name, query.get(name) ?? ''])) as PageView;
}

/** The query string of a view, without the question mark. Equal views give equal text. */
export function formatView(view: Partial<PageView>, names: readonly (keyof PageView)[] = PARAMETERS): string {
  return new URLSearchParams(names.flatMap((name) => (view[name] ? [[name, view[name]]] : []))).toString();
}

/** The changes that replace the selection. Without an argument, they close the panel. */
export const select = (selection: Selection = {}): Partial<PageView> => ({
  ...{ resource: '', cluster: '', rollout: '' },
  ...Object.fromEntries(Object.entries(selection).filter(([, value]) => value)),
});

export const NO_FILTERS: Partial<PageView> = { q: '', namespace: '', clusters: '', state: '' };

/** Someone is typing in this field, and began when the view's query string was `from`. */
export interface Typing {
  readonly field: string;
  readonly from: string;
}

/**
 * How a change of the query string enters the history. No change is no entry, and all keystrokes in one field are one
 * entry. But if they lead back to where they began, replacing that entry would leave two equal ones in a row.
 */
export function historyStep(
  before: string,
  after: string,
  field: string | undefined,
  typing: Typing | undefined,
): { readonly step?: 'pushState' | 'replaceState'; readonly typing?: Typing } {
  if (before === after) return { typing: field === undefined ? undefined : typing };
  if (field === undefined) return { step: 'pushState' };
  if (typing?.field !== field) return { step: 'pushState', typing: { field, from: before } };
  return typing.from === after ? { step: 'pushState' } : { step: 'replaceState', typing };
}
