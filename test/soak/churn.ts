import { setTimeout as delay } from 'node:timers/promises';
import { configMap, deployment, divided, job, policy } from '../support/manifests.js';
import { secret } from '../support/secrets.js';

const MAPS = '/api/v1/namespaces/default/configmaps';
/** ConfigMaps are created and deleted under ever new names, so that state which leaks per name shows as growth. */
const PASSING_MAPS = 10;
const JOB_EVERY = 4;
const JOB_ROUNDS = 3 * JOB_EVERY;

/** An endless series of commits, drift and outages, during which the number of objects stays constant. */
export class Churn {
  counts = { commits: 0, jobs: 0, drifts: 0, 'connections cut': 0, 'git outages': 0 };

  constructor(fleet, keys, relay) {
    Object.assign(this, { fleet, keys, relay, members: fleet.sandbox.members });
  }

  begin() {
    const steady = Array.from({ length: 20 }, (_, index) => configMap(`steady-${index}`));
    const jobs = [{ apiVersion: 'batch/v1', kind: 'Job', metadata: {} }];
    return this.fleet.commit({
      ...Object.fromEntries(this.members.map(({ name }) => [`clusters/${name}.yaml`, this.keys.clusterOf(name)])),
      'fleet.yaml': {
        apiVersion: 'gitmada.io/v1alpha1',
        kind: 'Fleet',
        metadata: { name: 'soak' },
        spec: {
          gateway: this.fleet.sandbox.gateway?.url,
          // By default the ledger keeps each removed Job for 30 days, and would grow for the whole run.
          rememberJobsFor: '30s',
          // A hub that falls ten rounds behind would otherwise hold those deletions for an approval that never comes.
          deletionBudget: { minimum: 1_000_000 },
        },
      },
      'policies.yaml': [policy('all'), policy('jobs', jobs, divided(), { priority: 1 })],
      'steady.yaml': steady,
    });
  }

  async round(round) {
    const files = { [`maps/${round}.yaml`]: configMap(`passing-${round}`, { text: `round ${round} `.repeat(200) }) };
    if (round >= PASSING_MAPS) files[`maps/${round - PASSING_MAPS}.yaml`] = null;
    if (round % JOB_EVERY === 0) {
      files[`jobs/${round}.yaml`] = job(`task-${round}`, { completions: 2, parallelism: 2 });
      if (round >= JOB_ROUNDS) files[`jobs/${round - JOB_ROUNDS}.yaml`] = null;
      this.counts.jobs++;
    }
    if (round % 5 === 0) files['web.yaml'] = deployment('web', 1, { image: `web:${round}` });
    if (round % 7 === 0) files['db.yaml'] = this.keys.encrypt(secret('db', { password: `password-${round}` }));
    this.commit = await this.fleet.commit(files);
    this.counts.commits++;

    const member = this.members[round % this.members.length];
    const path = `${MAPS}/steady-${round % 19}`;
    const drift =
      round % 3 === 0 ? member.request('DELETE', path) : member.request('PATCH', path, { data: { key: 'x' } });
    if ((await drift).status === 200) this.counts.drifts++;
    if (round % 6 === 5) this.counts['connections cut'] += this.relay.cut();
    if (round % 15 === 14) {
      await this.fleet.sandbox.git.pause();
      await delay(1000);
      await this.fleet.sandbox.git.resume();
      this.counts['git outages']++;
    }
  }

  /** Waits until the fleet has applied the last round. Without this check, a hung daemon would pass as not growing. */
  async caughtUp() {
    await this.fleet.applied(this.commit);
    await this.fleet.until('all drift is repaired, and all that has passed is deleted', async () => {
      const waits = [...(await this.fleet.read()).fleet.ledger.bindings.values()].flatMap((binding) => binding.waits);
      if (waits.length > 0) throw new Error(waits[0].message);
      const lists = await Promise.all(this.members.map(({ name }) => this.fleet.live(name, MAPS)));
      return lists.every(
        ({ items }) =>
          items.filter(({ data }) => data?.key === 'value').length === 20 &&
          items.filter(({ data }) => data?.text).length <= PASSING_MAPS,
      );
    });
  }
}
