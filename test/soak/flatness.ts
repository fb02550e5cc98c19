import { median } from '../support/figures.js';

const [KiB, MiB] = [2 ** 10, 2 ** 20];

/** `allowance` is how much each measure may rise. For a measure with a `unit`, samples and allowance are in bytes. */
export const MEASURES = {
  // The hub's resident memory swings between 88 and 125 MiB for minutes at a time, as V8 takes and returns pages.
  rss: { title: 'resident memory', unit: 'MiB', allowance: 40 * MiB },
  heap: { title: 'live heap', unit: 'MiB', allowance: MiB },
  buffers: { title: 'live buffers', unit: 'KiB', allowance: 128 * KiB },
  disk: { title: 'state and temp folders', unit: 'KiB', allowance: 4 * KiB },
  files: { title: 'files in them', allowance: 1 },
  inventory: { title: 'inventory in the cluster', unit: 'KiB', allowance: 2 * KiB },
  descriptors: { title: 'file descriptors', allowance: 3 },
  sockets: { title: 'sockets', allowance: 3 },
  resources: { title: 'timers and other active resources', allowance: 4 },
  children: { title: 'child processes', allowance: 0 },
};

const WARM_UP = 1 / 4;
const LEAST_PER_THIRD = 3;

/**
 * Drops the first quarter of the evenly spaced samples as warm-up, and splits the rest into thirds. A measure grows if
 * the median of the last third exceeds that of an earlier third by more than the allowance. Medians ignore short peaks.
 */
export function judge(samples, allowance) {
  const third = Math.floor((samples.length * (1 - WARM_UP)) / 3);
  if (third < LEAST_PER_THIRD) throw new Error(`${samples.length} samples are too few to judge.`);
  if (!samples.every(Number.isFinite)) throw new Error('A sample is missing.');
  const thirds = [3, 2, 1].map((back) => median(samples.slice(-back * third).slice(0, third)));
  const rise = thirds[2] - Math.min(thirds[0], thirds[1]);
  return { thirds, rise, grows: rise > allowance };
}

export function inUnit(value, unit) {
  return unit ? `${(value / { KiB, MiB }[unit]).toFixed(unit === 'MiB' ? 2 : 1)} ${unit}` : String(value);
}
