import type { GridSnapshot } from '../protocol.js';
import { byId, make, sign } from './dom.js';
import type { LiveFeed } from './live-feed.js';
import { LOOKS, describeState } from './looks.js';
import { redraw } from './redraw.js';
import { age } from './words.js';

/** The bar at the top: where the data comes from, and whether it is live. */
export function drawMasthead(feed: LiveFeed): void {
  const { status, latest, staleness } = feed;
  const warning = staleness || (status?.branchProblem ?? '');
  document.body.classList.toggle('stale', staleness !== '');
  // The warning holds an age. A screen reader is to announce the warning once, and not again every second.
  redraw(byId('warning'), warning ? [warning] : []);
  redraw(byId('alert'), [warning.replace(/ What you see is \w+ old\./, '')]);
  const live = latest ? `Live · read ${age(feed.now() - latest.readAt)} ago` : 'Reading…';
  redraw(byId('live'), [staleness ? 'Not live' : live]);
  redraw(byId('repository'), status ? [`${status.repository} · ${status.branch}`] : []);
  if (latest)
    document.title = `${staleness ? 'Not live' : LOOKS[describeState(latest.snapshot.state).look].sign} · ${latest.snapshot.headline} · gitmada`;
}

export function drawHeadline({ state, headline, counts, outage }: GridSnapshot): void {
  redraw(byId('headline'), [sign(state), headline]);
  redraw(byId('counts'), [
    ...(outage ? [make('p', 'Outage outage', outage)] : []),
    ...counts.map((text) => make('p', 'faint', text)),
  ]);
}
