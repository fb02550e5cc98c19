import { byId, make, sign, withAttributes } from './dom.js';
import { CELL_STATES, LOOKS } from './looks.js';
import type { GridModel } from './model.js';
import { go, leadsTo, link } from './navigation.js';
import { redraw } from './redraw.js';
import { nameOf, number, plural } from './words.js';

const TEXT_FIELDS = ['q', 'clusters'] as const;
const MENUS = ['namespace', 'by', 'sort'] as const;

const field = (name: string): HTMLInputElement => byId(name);

/** `onSubmit` is called for Enter in a text field, and `onDown` for the down arrow. */
export function startFilters(onSubmit: () => void, onDown: () => void): void {
  for (const name of MENUS) field(name).addEventListener('input', () => go({ [name]: field(name).value }));
  for (const name of TEXT_FIELDS) {
    field(name).addEventListener('input', () => go({ [name]: field(name).value }, name));
    field(name).addEventListener('keydown', (event) => {
      if (event.isComposing || !['Enter', 'ArrowDown'].includes(event.key)) return;
      event.preventDefault();
      (event.key === 'Enter' ? onSubmit : onDown)();
    });
  }
  const toggle = byId('more-filters');
  toggle.addEventListener('click', () => (toggle.ariaExpanded = String(toggle.ariaExpanded !== 'true')));
}

export function drawFilters(model: GridModel, problems: readonly string[]): void {
  const { snapshot, view, rows, clusterCount } = model;
  offer(
    'namespace',
    'All namespaces',
    snapshot.resources.map(({ key }) => nameOf(key).namespace),
  );
  offer(
    'by',
    'Each cluster',
    snapshot.clusters.flatMap(({ labels }) => Object.keys(labels)),
    'By ',
  );
  for (const name of [...TEXT_FIELDS, ...MENUS]) if (field(name).value !== view[name]) field(name).value = view[name];
  const hidden = [view.clusters, ...MENUS.map((name) => view[name])].filter(Boolean).length;
  redraw(byId('more-filters'), [hidden > 0 ? `Filters (${hidden})` : 'Filters']);
  const isFiltered = [view.q, view.clusters, view.namespace, view.state, view.by].some(Boolean);
  document.body.classList.toggle('filtered', isFiltered);
  redraw(byId('found'), [isFiltered ? `${plural(rows.length, 'resource')} on ${plural(clusterCount, 'cluster')}` : '']);
  const repair = problems.length > 0 ? [link(view, 'Correct the link')] : [];
  redraw(byId('link-problems'), [...problems.map((text) => make('p', '', text)), ...repair]);
  drawStates(model);
}

function offer(id: string, first: string, values: readonly string[], prefix = ''): void {
  const choices = [...new Set(values)].filter(Boolean).sort();
  redraw(byId(id), [new Option(first, ''), ...choices.map((value) => new Option(prefix + value, value))]);
}

function drawStates({ view, totals }: GridModel): void {
  const chosen = view.state.split(',');
  const present = CELL_STATES.filter((state) => totals.has(state) || chosen.includes(state));
  const chips = present.map((state) => {
    const count = make('b', '', number(totals.get(state) ?? 0));
    const chip = make('button', `chip ${state}`, sign(state), ` ${LOOKS[state].label} `, count);
    withAttributes(chip, { 'aria-pressed': chosen.includes(state), 'data-key': state });
    return leadsTo(chip, { state: CELL_STATES.filter((each) => chosen.includes(each) !== (each === state)).join() });
  });
  redraw(byId('states'), chips);
  const parts = present.toReversed().map((state) => {
    const part = make('span', state);
    part.style.flexGrow = String(totals.get(state) ?? 0);
    return part;
  });
  redraw(byId('bar'), parts);
}
