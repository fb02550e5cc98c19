import type { FeedStatus, GridSnapshot } from '../protocol.js';
import { CELL_STATES, SIGNS, age, byId, make, updateChildren } from './dom.js';
import { drawGrid } from './grid.js';
import { GridModel } from './model.js';
import { Panel, fetchApi } from './panel.js';
import { type PageView, changeView, currentView, leadsTo } from './view.js';

const FIELDS = ['q', 'namespace', 'clusters', 'by', 'sort'] as const;
const POLL_MS = 2000;
/** A git request that hangs raises no error, so the page also warns when its data is this much older than expected. */
const SLOW_READ_MS = 20_000;

const panel = new Panel(draw);
let feedStatus: FeedStatus | undefined;
let shown: { readonly snapshot: GridSnapshot; readonly version: string; readAt: number } | undefined;
let model: GridModel | undefined;
let serverLost = false;
/** How far the server's clock is ahead of the browser's. */
let skewMs = 0;
const now = (): number => Date.now() + skewMs;

function warning(): string {
  const dataAge = shown && now() - shown.readAt;
  const old = dataAge === undefined ? '' : ` What you see is ${age(dataAge)} old.`;
  if (serverLost) return `"gitmada ui" does not answer. Check that it is still running.${old}`;
  if (feedStatus?.error) return `The fleet cannot be read.${old} ${feedStatus.error}`;
  return feedStatus && dataAge && dataAge > 2 * feedStatus.intervalMs + SLOW_READ_MS
    ? `The repository is slow to answer.${old}`
    : '';
}

function draw(): void {
  const problem = warning();
  document.body.classList.toggle('stale', problem !== '');
  updateChildren(byId('warning'), problem ? [new Text(problem)] : []);
  byId('live').textContent = problem ? 'Not live' : shown ? `Live · read ${age(now() - shown.readAt)} ago` : 'Reading…';
  updateChildren(byId('repository'), [new Text(feedStatus?.repository)]);
  if (!shown || !model) return;
  const { snapshot, version } = shown;
  const view = currentView();
  document.title = `${problem ? 'Not live' : SIGNS[snapshot.state]} · ${snapshot.headline} · gitmada`;
  updateChildren(byId('headline'), [
    make('span', `sign ${snapshot.state}`, SIGNS[snapshot.state]),
    new Text(snapshot.headline),
  ]);
  updateChildren(byId('counts'), [new Text(snapshot.counts)]);
  drawGrid(model, view, now());
  panel.draw(snapshot, version, view, now());
}

function drawFilters({ snapshot, totals }: GridModel, view: PageView): void {
  const offer = (id: 'namespace' | 'by', first: string, values: string[], prefix = ''): void => {
    const choices = [...new Set([...values, view[id]])].filter(Boolean).sort();
    updateChildren(byId(id), [new Option(first, ''), ...choices.map((value) => new Option(prefix + value, value))]);
  };
  offer(
    'namespace',
    'All namespaces',
    snapshot.resources.map(({ namespace }) => namespace),
  );
  offer(
    'by',
    'Each cluster',
    snapshot.clusters.flatMap(({ labels }) => Object.keys(labels)),
    'By ',
  );
  for (const name of FIELDS) byId<HTMLInputElement>(name).value = view[name];

  const chosen = view.state.split(',').filter(Boolean);
  const present = CELL_STATES.filter((state) => totals.has(state) || chosen.includes(state));
  const chips = present.map((state) => {
    const chip = make(
      'button',
      `chip ${state}`,
      `${SIGNS[state]} ${state} `,
      make('b', '', (totals.get(state) ?? 0).toLocaleString('en')),
    );
    chip.ariaPressed = String(chosen.includes(state));
    return leadsTo(chip, { state: CELL_STATES.filter((each) => chosen.includes(each) !== (each === state)).join() });
  });
  updateChildren(byId('states'), chips);
  const parts = present.toReversed().map((state) => {
    const part = make('span', state);
    part.style.flexGrow = String(totals.get(state) ?? 0);
    return part;
  });
  updateChildren(byId('bar'), parts);
}

function rebuild(): void {
  model = shown && new GridModel(shown.snapshot, currentView());
  if (model) drawFilters(model, currentView());
  draw();
}

function go(changes: Partial<PageView>, how: 'pushState' | 'replaceState' = 'pushState'): void {
  changeView(changes, how);
  byId('panel').scrollTop = 0;
  if (Object.keys(changes).some((name) => name !== 'resource' && name !== 'cluster')) byId('grid').scrollTo(0, 0);
  rebuild();
}

async function refresh(): Promise<void> {
  try {
    feedStatus = await fetchApi<FeedStatus>('feed');
    skewMs = feedStatus.now - Date.now();
    const { version, readAt = 0 } = feedStatus;
    if (version !== undefined && version !== shown?.version)
      shown = { snapshot: await fetchApi<GridSnapshot>('fleet'), version, readAt };
    else if (version !== undefined && shown) shown.readAt = readAt;
    serverLost = false;
  } catch {
    serverLost = true;
  }
  setTimeout(() => void refresh(), Math.min(POLL_MS, Math.max(250, feedStatus?.intervalMs ?? POLL_MS)));
  if (model?.snapshot === shown?.snapshot) draw();
  else rebuild();
}

for (const name of FIELDS)
  byId(name).addEventListener('input', () => go({ [name]: byId<HTMLInputElement>(name).value }, 'replaceState'));
addEventListener('click', ({ target }) => {
  const changes = target instanceof Element ? target.closest<HTMLElement>('[data-go]')?.dataset.go : undefined;
  if (changes) go(JSON.parse(changes) as Partial<PageView>);
});
addEventListener('keydown', (event) => {
  if (event.target instanceof HTMLInputElement) return;
  if (event.key === 'Escape') go({ resource: '', cluster: '' });
  if (event.key !== '/') return;
  event.preventDefault();
  byId('q').focus();
});
addEventListener('popstate', rebuild);
// Browsers pause timers in background tabs. Redraw on return, so that old data is not labelled as live.
document.addEventListener('visibilitychange', draw);
const redrawGrid = (): void => model && drawGrid(model, currentView(), now());
byId('grid').addEventListener('scroll', redrawGrid, { passive: true });
new ResizeObserver(redrawGrid).observe(byId('grid'));
void refresh();
