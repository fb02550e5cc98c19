import { commitHistory } from '../../../src/api/ledger/commit-changes.js';
import { ClusterSet } from '../../../src/api/ledger/cluster-set.js';
import { decide } from '../../../src/decide/decide.js';
import { loadSource } from '../../../src/fleet/loading.js';
import { hashObject } from '../../../src/git/objects/codec.js';
import { SourceLoader } from '../../../src/source/loader.js';
import { judgeCommit } from '../../../src/status/commit/verdict.js';
import { overviewOf } from '../../../src/status/overview/overview.js';
import { formatOverview } from '../../../src/status/overview/text.js';
import { resourceStatusesOf, silentClusters } from '../../../src/status/progress/resource-status.js';
import { select } from '../../../src/status/selection/selection.js';
import { checkProgress } from '../../../src/status/wait/check-progress.js';
import { filesOf } from '../../source/fixtures.js';
import { JobFleet } from '../../support/job-fleet.js';
import { yamlOf } from '../../support/manifests.js';

export const CRASH = {
  health: 'Unhealthy',
  reason: 'CrashLoopBackOff',
  message: 'Container app keeps exiting with code 3',
};
export const REJECTED = { applied: false, reason: 'ApplyFailed', message: 'The webhook denies it', health: 'Unknown' };

/** A fleet in memory whose commits have names and follow one another, as on a branch. */
export class CommitFleet extends JobFleet {
  /** By the name of an object: what every agent reports about it, in place of healthy. */
  broken = {};

  /** The source's other files. */
  files = {};
  loader = new SourceLoader();

  /** Commits these objects as `name`. `forkPoint` is the commit's parent. */
  async push(name, objects, forkPoint = this.ledger.source?.commit) {
    const text = yamlOf(objects);
    const { usable, diagnostics } = await loadSource(filesOf({ ...this.files, 'all.yaml': text }), this.loader);
    if (!usable) throw new Error(diagnostics[0].message);
    this.pin = { commit: name, tree: hashObject('blob', text) };
    this.pastSources.set(this.pin.tree, usable.source);
    this.loaded = usable;
    const { pin, pastSources, reports, heartbeatStates, now, ledger } = this;
    this.ledger = decide({ ...usable, pin, forkPoint, pastSources, reports, heartbeatStates, now, ledger }).ledger;
    this.decide();
  }

  /** Has these clusters, or all, apply their work branches until nothing more is released. */
  sync(...names) {
    const about = (cluster) => (work) => ({
      share: this.shareReports.get(`${cluster} ${work.share?.id}`),
      ...this.broken[work.manifest.metadata.name],
    });
    let before;
    while (before !== this.ledger.sequence) {
      before = this.ledger.sequence;
      for (const name of names.length > 0 ? names : this.status.clusters.names)
        this.report(name, { about: about(name) });
      this.decide();
    }
  }

  verdict(commit = undefined) {
    return judgeCommit(this.status, { commit });
  }

  /** Each recorded commit as `name State`. */
  get states() {
    return commitHistory(this.ledger).map(({ commit }) => `${commit} ${this.verdict(commit).state}`);
  }

  /** Clusters whose heartbeats are overdue. */
  overdue = [];

  get observation(): any {
    const fleet = this.status;
    const silent = silentClusters(fleet, ClusterSet.of(this.overdue));
    const statuses = resourceStatusesOf(fleet, silent);
    const [heartbeats, lastHeard] = [new Map(), new Map()];
    const { now, loaded, pin } = this;
    return { ...loaded, fleet, silent, statuses, now, heartbeats, lastHeard, branch: 'main', tip: pin.commit };
  }

  overview(selection = {}) {
    const { observation } = this;
    return overviewOf(observation, select(observation, selection));
  }

  text(selection = {}) {
    return formatOverview(this.overview(selection), false);
  }

  wait(options = {}, commit = this.pin.commit) {
    return checkProgress(this.observation, commit, commit, { goal: 'healthy', ...options });
  }
}
