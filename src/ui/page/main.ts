import { PHONE, byId } from './dom.js';
import { drawFilters, startFilters } from './filters.js';
import { Grid } from './grid.js';
import { drawHeadline, drawMasthead } from './header.js';
import { LiveFeed } from './live-feed.js';
import { GridModel } from './model.js';
import { go, startNavigation } from './navigation.js';
import { Panels } from './panel.js';
import { checkView } from './url-problems.js';
import { FILTERS, SELECTION, formatView, parseView, select } from './url-state.js';

const feed = new LiveFeed(draw);
const grid = new Grid();
const panels = new Panels(draw);
let shown: { readonly model: GridModel; readonly search: string } | undefined;

function draw(): void {
  drawMasthead(feed);
  if (!feed.latest) return;
  const { snapshot, version } = feed.latest;
  const before = shown?.model;
  if (shown?.model.snapshot !== snapshot || shown.search !== location.search) {
    const { view, problems } = checkView(location.search, snapshot);
    shown = { model: new GridModel(snapshot, view), search: location.search };
    drawHeadline(snapshot);
    drawFilters(shown.model, problems);
  }
  const content = { model: shown.model, version, now: feed.now() };
  grid.show(content);
  if (before && formatView(before.view, FILTERS) !== formatView(shown.model.view, FILTERS)) grid.scrollToStart();
  panels.draw(content);
}

function onKey(event: KeyboardEvent): void {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === 'Escape' && formatView(parseView(location.search), SELECTION) !== '') {
    // Without this, the browser would also empty a search field.
    event.preventDefault();
    go(select());
  } else if (event.key === '/' && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    byId<HTMLInputElement>('q').select();
    byId('q').focus();
  }
}

function openFirstResult(): void {
  const place = shown?.model.firstResult();
  if (place) grid.open(place);
}

startNavigation();
startFilters(openFirstResult, () => grid.focus());
addEventListener('viewchange', draw);
addEventListener('keydown', onKey);
PHONE.addEventListener('change', draw);
// Browsers pause timers in background tabs. Redraw on return, so that old data is not labelled as live.
document.addEventListener('visibilitychange', draw);
// Ages grow even while a request hangs.
setInterval(draw, 1000);
void feed.poll();
