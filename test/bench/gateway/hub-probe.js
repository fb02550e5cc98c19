// Loaded into the hub under measurement. It only looks at the hub's view, which decisions, metrics and notifications
// share, and appends to a file when a cluster's report of one Work, or the set of silent clusters, changes there.
import { appendFileSync } from 'node:fs';
import { setInterval } from 'node:timers';
import { Hub } from '../../../dist/hub/hub.js';

const LOOK_EVERY_MS = 25;
const { PROBE_FILE, PROBE_KEY } = process.env;
const { step } = Hub.prototype;
const applied = new Map();
let seen;

function look({ view }) {
  if (view === seen || !view?.ledger) return;
  seen = view;
  const known = [];
  for (const [cluster, { works }] of view.reports) {
    const entry = works.get(PROBE_KEY);
    if (!entry?.applied || applied.get(cluster) === entry.work) continue;
    applied.set(cluster, entry.work);
    known.push(cluster);
  }
  const silent = [];
  for (const { name, liveness } of view.ledger.members.values()) if (liveness === 'Silent') silent.push(name);
  if (known.length + silent.length > 0)
    appendFileSync(PROBE_FILE, `${JSON.stringify({ at: Date.now(), known, silent })}\n`);
}

Hub.prototype.step = function (...args) {
  Hub.prototype.step = step;
  setInterval(look, LOOK_EVERY_MS, this).unref();
  return this.step(...args);
};
