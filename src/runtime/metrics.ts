import { Counter, Gauge, Histogram, Registry, collectDefaultMetrics } from 'prom-client';
import type { Route } from './http-server.js';
import { VERSION } from './version.js';

type Labels = Readonly<Record<string, string>>;
export type Sample = readonly [labels: Labels, value: number];

const PREFIX = 'gitmada_';
/**
 * prom-client's default gauges whose names end in `_total`. They are removed, because promtool allows that suffix only
 * on counters. Nothing is lost: each is the sum of another gauge.
 */
const MISNAMED = ['handles', 'requests', 'resources'].map((what) => `nodejs_active_${what}_total`);

/**
 * The Prometheus metrics of one process. Import this lazily, so that a process that serves no metrics does not load
 * prom-client.
 */
export class Metrics {
  readonly #registry = new Registry();

  constructor(role: 'hub' | 'agent') {
    // The default precision of 10 ms would wake an idle process a hundred times a second.
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 1000 });
    for (const name of MISNAMED) this.#registry.removeSingleMetric(name);
    this.gauges('build_info', 'Always 1.', ['role', 'version'], () => [[{ role, version: VERSION }, 1]]);
  }

  get route(): Route {
    const { contentType } = this.#registry;
    return {
      method: 'GET',
      path: '/metrics',
      handle: async () => ({ status: 200, contentType, body: await this.#registry.metrics() }),
    };
  }

  /** The name, type, labels and help of gitmada's own metrics. The manual's reference is generated from these. */
  definitions(): ReturnType<Registry['getMetricsAsArray']> {
    return this.#registry.getMetricsAsArray().filter(({ name }) => name.startsWith(PREFIX));
  }

  counter(name: string, help: string, labelNames: readonly string[] = []): Counter {
    return new Counter({ name: PREFIX + name, help, labelNames, registers: [this.#registry] });
  }

  /** Registers a counter whose totals are kept elsewhere, and read at each scrape. */
  counters(name: string, help: string, labelNames: readonly string[], read: () => Iterable<Sample>): void {
    new Counter({
      name: PREFIX + name,
      help,
      labelNames,
      registers: [this.#registry],
      collect() {
        this.reset();
        for (const [labels, value] of read()) this.inc(labels, value);
      },
    });
  }

  histogram(name: string, help: string, buckets: number[]): Histogram {
    return new Histogram({ name: PREFIX + name, help, buckets, registers: [this.#registry] });
  }

  /**
   * Registers a gauge whose samples are read at each scrape, so that a series disappears along with its cluster or
   * resource.
   */
  gauges(name: string, help: string, labelNames: readonly string[], read: () => Iterable<Sample>): void {
    new Gauge({
      name: PREFIX + name,
      help,
      labelNames,
      registers: [this.#registry],
      collect() {
        this.reset();
        // `reset` sets a gauge without labels to 0, which would look like a real sample.
        if (labelNames.length === 0) this.remove({});
        for (const [labels, value] of read()) this.set(labels, value);
      },
    });
  }

  /** Registers a gauge without labels. The gauge is left out of a scrape when `read` returns undefined. */
  gauge(name: string, help: string, read: () => number | undefined): void {
    this.gauges(name, help, [], () => {
      const value = read();
      return value === undefined ? [] : [[{}, value]];
    });
  }
}
