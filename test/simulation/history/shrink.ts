import type { History, Step } from './history.js';

/** Removing a step changes the timing of every later race, so each candidate is tried under this many schedules. */
const SCHEDULES = 3;
const OPTIONAL_FIELDS = /^(?!name$|kind$|namespace$|replicas$|clusters$|lua$|dynamic$|divided$)/;

function withoutSteps(steps: readonly Step[], start: number, count: number, keepTime: boolean): Step[] {
  const [next, ...rest] = steps.slice(start + count);
  const gap = keepTime ? steps.slice(start, start + count).reduce((total, { after }) => total + after, 0) : 0;
  return [...steps.slice(0, start), ...(next ? [{ ...next, after: next.after + gap }] : []), ...rest];
}

function* withoutOneOption<Item extends object>(item: Item): Generator<Item> {
  for (const field of Object.keys(item).filter((key) => OPTIONAL_FIELDS.test(key)))
    yield Object.fromEntries(Object.entries(item).filter(([key]) => key !== field)) as Item;
}

/** The candidates for a smaller history, largest reduction first. */
function* smaller(history: History): Generator<History> {
  const { setup, apps, steps } = history;
  for (let count = steps.length; count > 0; count >>= 1) {
    for (let start = steps.length - count; start >= 0; start -= count)
      yield { ...history, steps: withoutSteps(steps, start, count, true) };
  }
  for (const app of apps.length > 1 ? apps : []) yield { ...history, apps: apps.filter((other) => other !== app) };
  for (const simpler of withoutOneOption(setup)) yield { ...history, setup: simpler };
  for (const cluster of setup.clusters.length > 1 ? setup.clusters : [])
    yield { ...history, setup: { ...setup, clusters: setup.clusters.filter((other) => other !== cluster) } };
  for (const [index, app] of apps.entries())
    for (const simpler of withoutOneOption(app)) yield { ...history, apps: apps.with(index, simpler) };
  for (const index of steps.keys()) yield { ...history, steps: withoutSteps(steps, index, 1, false) };
}

/** Minimises a failing history until no single step, app, cluster or option can be removed, or `runs` runs are used. */
export async function shrink(history: History, fails: (history: History) => Promise<boolean>, runs = 600) {
  const failing = async (candidate: History, schedules: number) => {
    for (let shift = 0; shift < schedules && runs-- > 0; shift++) {
      const shifted = { ...candidate, seed: candidate.seed + shift };
      if (await fails(shifted)) return shifted;
    }
    return undefined;
  };
  for (const schedules of [1, SCHEDULES]) {
    for (let before; before !== history;) {
      before = history;
      // After a successful reduction the list is rebuilt, and the same index holds the next candidate.
      for (let index = 0, candidate; (candidate = [...smaller(history)][index]);) {
        const found = await failing(candidate, schedules);
        if (found) history = found;
        else index++;
      }
    }
  }
  return history;
}
