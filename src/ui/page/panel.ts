import type { PanelSection } from '../protocol.js';
import { Fetched } from './api.js';
import { PHONE, byId, make, withAttributes } from './dom.js';
import type { GridContent } from './grid.js';
import { leadsTo, link } from './navigation.js';
import { drawSection } from './panel-sections.js';
import { redraw } from './redraw.js';
import { type PageView, SELECTION, formatView, select } from './url-state.js';
import { nameOf } from './words.js';

/** The newest this many "and N more" lists stay open, so that the request stays within the server's limit. */
const OPEN_LISTS = 400;

type Sections = Fetched<readonly PanelSection[]>;

/** One of the two panels: the details of the selection, or the overview of the fleet. */
class PanelBody {
  readonly #detail: Sections;
  readonly #decisions: Sections;
  #selection = '';
  #open: string[] = [];

  constructor(
    readonly element: HTMLElement,
    onChange: () => void,
  ) {
    [this.#detail, this.#decisions] = [new Fetched(onChange), new Fetched(onChange)];
    element.addEventListener('click', ({ target }) => {
      const id = target instanceof HTMLElement ? target.dataset.open : undefined;
      if (id === undefined) return;
      this.#open = [...this.#open, id].slice(-OPEN_LISTS);
      onChange();
    });
  }

  draw(view: PageView, { model, version, now }: GridContent): void {
    const selection = formatView(view, SELECTION);
    if (selection !== this.#selection) [this.#selection, this.#open] = [selection, []];
    const load = (fetched: Sections, path: string, title: string, asOf: string): readonly PanelSection[] => {
      const { answer, error } = fetched.get(selection, `${path}?${selection}&open=${this.#open.join()}`, asOf);
      const note = error === undefined ? 'Loading…' : `${title} could not be loaded. ${error}`;
      return answer && error === undefined ? answer : [{ title, lines: [{ text: note }] }, ...(answer ?? [])];
    };
    const detail = load(this.#detail, 'detail', 'Status', version);
    const hasDecisions = selection === '' || (view.resource !== '' && detail[0]?.title !== 'Not found');
    const decisions = hasDecisions
      ? load(this.#decisions, 'decisions', 'Recent decisions', String(model.snapshot.sequence))
      : [];
    const draw = (section: PanelSection): HTMLElement => drawSection(section, { view, now });
    redraw(byId(`${this.element.id}-sections`), detail.map(draw));
    redraw(byId(`${this.element.id}-decisions`), decisions.map(draw));
  }
}

/**
 * The panels beside the grid. The overview stays drawn while the details hide it, so that closing them can return the
 * focus to the link that opened them.
 */
export class Panels {
  readonly #overview: PanelBody;
  readonly #details: PanelBody;
  #selection = '';
  #opener: Element | null = null;

  constructor(onChange: () => void) {
    this.#overview = new PanelBody(byId('overview'), onChange);
    this.#details = new PanelBody(byId('details'), onChange);
    leadsTo(byId('backdrop'), select());
  }

  draw(content: GridContent): void {
    const { view } = content.model;
    const [before, selection] = [this.#selection, formatView(view, SELECTION)];
    const focused = document.activeElement;
    const hasFocus = this.#details.element.contains(focused);
    this.#selection = selection;
    if (selection) {
      redraw(byId('details-title'), drawTitle(view));
      this.#details.draw(view, content);
    }
    this.#setOpen(selection !== '');
    if (selection !== before) this.#moveFocus(focused, hasFocus);
    if (!selection) this.#overview.draw(view, content);
  }

  /** Call this after the selection has changed. `hasFocus` says whether `focused` was in the details. */
  #moveFocus(focused: Element | null, hasFocus: boolean): void {
    const [selection, details] = [this.#selection, this.#details.element];
    details.scrollTop = 0;
    if (selection && !hasFocus) this.#opener = focused;
    // Beside the grid, the focus stays where it is, so that the arrows go on to the next cell.
    const isFocusHidden = PHONE.matches || hasFocus || this.#overview.element.contains(focused);
    if (selection && isFocusHidden) details.focus({ preventScroll: true });
    if (!selection && (hasFocus || focused === document.body)) this.#returnFocus();
  }

  #setOpen(isOpen: boolean): void {
    const covers = isOpen && PHONE.matches;
    document.body.classList.toggle('selected', isOpen);
    withAttributes(this.#details.element, { role: covers ? 'dialog' : undefined, 'aria-modal': covers || undefined });
    for (const id of ['main', 'overview']) byId(id).inert = covers;
  }

  #returnFocus(): void {
    const opener = this.#opener;
    const isUsable = opener instanceof HTMLElement && opener.isConnected && opener !== document.body;
    (isUsable ? opener : byId('grid')).focus({ preventScroll: true });
  }
}

function drawTitle({ resource, cluster, rollout }: PageView): (HTMLElement | string)[] {
  const { kind, path } = nameOf(resource);
  const [what, name] = rollout ? ['Rollout', rollout] : resource ? [kind || 'Resource', path] : ['Cluster', cluster];
  const isCell = !rollout && resource !== '' && cluster !== '';
  const where = isCell
    ? [' on ', link(select({ cluster }), cluster), ' · ', link({ cluster: '' }, 'All clusters')]
    : [];
  return [
    make('div', '', make('p', 'faint', what, ...where), withAttributes(make('h2', '', name), { id: 'details-name' })),
    withAttributes(leadsTo(make('button', 'close', '✕'), select()), { 'aria-label': 'Close' }),
  ];
}
