import { InMemoryFleet } from './in-memory-fleet.js';

/** An InMemoryFleet whose agents keep a report for each share, as real agents do. */
export class JobFleet extends InMemoryFleet {
  shareReports = new Map();

  /** Joins the clusters and has each one report, so that they can be given Jobs. */
  static async of(clusters, status = {}) {
    const fleet = new JobFleet();
    await fleet.commit(clusters);
    for (const { metadata } of clusters) fleet.report(metadata.name, { status });
    fleet.decide();
    return fleet;
  }

  report(cluster, options = {}) {
    super.report(cluster, {
      about: ({ share }) => ({ share: this.shareReports.get(`${cluster} ${share?.id}`) }),
      ...options,
    });
  }

  /** Makes a cluster report this state for each of its unfinished shares of a Job, and then decides. */
  reportShares(cluster, name, state, counts = {}) {
    for (const { share, manifest } of this.works(cluster).filter(
      ({ share }) => share?.job === name && share.phase !== 'Closed',
    )) {
      const uid = state === 'NeverStarted' ? undefined : `uid-${cluster}-${share.id}`;
      const succeeded = state === 'Complete' ? (manifest.spec.completions ?? 1) : 0;
      this.shareReports.set(`${cluster} ${share.id}`, { id: share.id, state, uid, succeeded, failed: 0, ...counts });
    }
    this.report(cluster);
    return this.decide();
  }

  run(name) {
    return this.ledger.runs.get(this.binding(name, 'Job')?.run);
  }

  /** Each share as `cluster completions×parallelism State`, with a mark if it is being withdrawn. */
  shares(name) {
    return this.run(name).shares.map(({ cluster, completions, parallelism, state, withdraw }) =>
      [cluster, `${completions}×${parallelism}`, state, withdraw].filter(Boolean).join(' '),
    );
  }
}
