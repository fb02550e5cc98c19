import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { recoverLedger } from '../../../src/decide/recover/recovery.js';
import { clockWaits } from '../../../src/status/clock-waits.js';
import { listRows } from '../../../src/status/get/listing.js';
import { cronJob } from '../../support/cron-jobs.js';
import { JobFleet } from '../../support/job-fleet.js';
import { cluster, deployment, divided, job, on, policy } from '../../support/manifests.js';
import { OutageFleet, fleetSettings, orderedAffinities, tolerating } from '../../support/outage-fleet.js';
import { HOUR, MINUTE, RolloutFleet, rollout, scaler, stage, web } from '../features/rollouts/rollout-fleet.js';

const DAY = 24 * HOUR;
const YEAR = 365 * DAY;
const START = Date.parse('2030-01-01T00:00:00Z');
const WRONG = { 'a year ahead': YEAR, 'eight hours ahead': 8 * HOUR, 'a year behind': -YEAR, 'an hour behind': -HOUR };
const wrong = (...names) => (names.length > 0 ? names : Object.keys(WRONG)).map((name) => [name, WRONG[name]]);

/** One run of a hub whose clock is off by this much. */
async function offBy(fleet, error, run = () => fleet.decide()) {
  fleet.now += error;
  await run();
  fleet.now -= error;
}

/** The hub runs whenever it has asked to be woken, and at the end. */
function passHours(fleet, hours) {
  const end = fleet.now + hours * HOUR;
  fleet.decide();
  while (fleet.now < end) fleet.wait(Math.min(fleet.decision.wakeAt ?? end, end) - fleet.now);
  fleet.settle();
}

/** The ledger as release 0.1.0 would have left it. */
function downgrade(fleet) {
  const { clock, crons, scales, ...rest } = fleet.ledger;
  const plain = (records) => new Map([...records].map(([key, { skipped, ...record }]) => [key, record]));
  fleet.ledger = { ...rest, crons: plain(crons), scales: plain(scales) };
}

describe('a fleet CronJob', () => {
  class Ticking extends JobFleet {
    /** Each tick that reached the cluster, in minutes from the start. */
    fired: number[] = [];
    /** The cluster's clock, which is right. */
    minute = 0;

    static async begin(error = 0, spec = {}) {
      const fleet = new Ticking();
      await fleet.commit(cluster('a'));
      fleet.reportHealthy('a');
      await offBy(fleet, error, () => fleet.commit(cluster('a'), cronJob('t', spec), policy('p', undefined, on('a'))));
      return fleet;
    }

    /** Runs the hub once a minute, and gives the ticks that it fired. */
    tick(count, error = 0) {
      const before = this.fired.length;
      for (let each = 0; each < count; each++) {
        const time = new Date(START + ++this.minute * MINUTE).toISOString();
        this.now = Date.parse(time) + error;
        this.decide();
        for (const { share } of this.works('a').filter(({ share }) => share.phase === 'Open')) {
          this.fired.push(Number(share.job.slice(2)) - START / MINUTE);
          this.reportShares('a', share.job, 'Complete', { startTime: time, completionTime: time });
        }
        this.shareReports.clear();
      }
      return this.fired.slice(before);
    }

    get row() {
      return listRows('cj', { ...this.loaded, fleet: this.status, heartbeats: new Map(), now: this.now })[0];
    }
  }

  it.each(wrong().flatMap((each) => [1, 5].map((runs) => [runs, ...each])))(
    'goes on after %i runs with a clock %s',
    async (runs, _, error) => {
      const fleet = await Ticking.begin();
      fleet.tick(3);
      expect(fleet.tick(runs, error)).toHaveLength(error > 0 ? runs : 0);
      expect(fleet.tick(3).slice(-2)).toEqual([runs + 5, runs + 6]);
      expect(fleet.row.cells).toMatchObject({ 'LAST SCHEDULE': '0s', MESSAGE: '' });
      expect(Date.parse(fleet.row.view.status.lastSuccessfulTime)).toBe(fleet.now);
      expect(clockWaits(fleet.ledger, fleet.now)).toEqual([]);
    },
  );

  it('does not fire a tick again when its time really comes', async () => {
    const fleet = await Ticking.begin(0, { successfulJobsHistoryLimit: 0 });
    expect(fleet.tick(2, YEAR)).toEqual([525_601, 525_602]);
    expect(fleet.tick(1)).toEqual([3]);
    fleet.minute = 525_598;
    expect(fleet.tick(6)).toEqual([525_599, 525_600, 525_603, 525_604]);
  });

  it.each(wrong().flatMap(([name, error]) => [0, 3].map((runs) => [name, runs, error])))(
    'starts if it was first seen with a clock %s, which then ran for %i minutes',
    async (_, runs, error) => {
      const fleet = await Ticking.begin(error);
      fleet.tick(runs, error);
      expect(fleet.tick(3).slice(-2)).toEqual([runs + 2, runs + 3]);
    },
  );

  it.each([3, 0])('recovers from what release 0.1.0 stored, with a history of %i', async (limit) => {
    const fleet = await Ticking.begin(0, { successfulJobsHistoryLimit: limit });
    fleet.tick(3);
    fleet.tick(1, YEAR);
    downgrade(fleet);
    expect(fleet.tick(3)).toEqual([6, 7]);
  });

  it('repeats nothing of release 0.1.0 for a clock that is behind, and says why it waits', async () => {
    const fleet = await Ticking.begin();
    fleet.tick(30);
    downgrade(fleet);
    expect(fleet.tick(4, -25 * MINUTE)).toEqual([]);
    expect(fleet.row.cells.MESSAGE).toMatch(/fired up to 2030-01-01T00:30:00Z.*Check the hub's clock/);
    expect(clockWaits(fleet.ledger, fleet.now)).toMatchObject([{ resources: ['batch/CronJob/default/t'] }]);
  });

  it.each(wrong())('repeats nothing and goes on after a recovery with a clock %s', async (_, error) => {
    const fleet = await Ticking.begin(0, { successfulJobsHistoryLimit: 0 });
    fleet.tick(3);
    const { epoch, sequence, fleetId } = fleet.ledger;
    const branch = {
      stamp: { epoch, sequence, fleetId },
      time: fleet.now,
      settings: { heartbeatSeconds: 10 },
      works: new Map(),
    };
    await offBy(fleet, error, () => {
      const { loaded, reports, now } = fleet;
      fleet.ledger = recoverLedger({ ...loaded, branches: new Map([['a', branch]]), reports, now });
      fleet.decide();
      fleet.reportHealthy('a');
    });
    expect(fleet.tick(3, -4 * MINUTE)).toEqual([]);
    expect(fleet.tick(3).slice(-2)).toEqual([8, 9]);
  });

  it('fires no tick twice, however the clock jumps', async () => {
    const errors = fc.constantFrom(0, 0, YEAR, -YEAR, 2 * DAY, 20 * MINUTE, 23 * MINUTE, 2 * MINUTE, -3 * MINUTE);
    const property = fc.asyncProperty(fc.array(fc.tuple(fc.integer({ min: 1, max: 6 }), errors)), async (spells) => {
      const fleet = await Ticking.begin(0, { successfulJobsHistoryLimit: 0 });
      for (const [count, error] of spells) fleet.tick(count, error);
      expect(fleet.fired).toEqual([...new Set(fleet.fired)]);
    });
    await fc.assert(property, { seed: 3, numRuns: 20 });
  });
});

describe('a CronFederatedHPA', () => {
  const rules = [
    { name: 'day', schedule: '0 8 * * *', targetReplicas: 10 },
    { name: 'night', schedule: '0 20 * * *', targetReplicas: 1 },
  ];
  const count = (fleet) => fleet.placed('web').a;
  async function atNoon() {
    const fleet = await RolloutFleet.running('a', [policy('all', undefined, divided())], web(1, 4), scaler(rules));
    fleet.wait(12 * HOUR);
    return fleet;
  }
  const nextDay = (fleet) => [0, 9, 12].map((hours) => (passHours(fleet, hours), count(fleet)));

  it.each([YEAR, 30 * DAY, DAY, 0, -DAY, -30 * DAY, -YEAR].map((days) => days + 10 * HOUR))(
    'goes on after a clock off by %i ms',
    async (error) => {
      const fleet = await atNoon();
      await offBy(fleet, error);
      expect(nextDay(fleet)).toEqual([10, 1, 10]);
    },
  );

  it('takes back a yearly tick that acted a year early, and acts on it in its time', async () => {
    const sale = scaler([{ name: 'sale', schedule: '0 0 1 6 *', targetReplicas: 50 }]);
    const fleet = await RolloutFleet.running('a', [policy('all', undefined, divided())], web(1, 4), sale);
    await offBy(fleet, YEAR);
    expect([0, 200 * 24].map((hours) => (passHours(fleet, hours), count(fleet)))).toEqual([4, 50]);
  });

  it('keeps a count that was edited after a late tick, for a clock that goes back before that tick', async () => {
    const fleet = await atNoon();
    fleet.wait(9 * HOUR);
    await fleet.push(web(1, 6), scaler(rules));
    await offBy(fleet, -3 * HOUR);
    fleet.wait(MINUTE);
    expect(count(fleet)).toBe(6);
  });

  it('recovers from what release 0.1.0 stored', async () => {
    const fleet = await atNoon();
    await offBy(fleet, YEAR + 10 * HOUR);
    downgrade(fleet);
    expect(nextDay(fleet)).toEqual([10, 1, 10]);
  });

  it.each(wrong())('counts from now if it was first seen with a clock %s', async (_, error) => {
    const fleet = await RolloutFleet.running('a', [policy('all', undefined, divided())], web(1, 4));
    await offBy(fleet, error, () => fleet.push(web(1, 4), scaler(rules)));
    expect(nextDay(fleet)).toEqual([4, 10, 1]);
  });

  it('repeats no tick for a clock that is behind, and says why it waits', async () => {
    const fleet = await atNoon();
    fleet.wait(9 * HOUR);
    await offBy(fleet, -10 * HOUR, () => {
      fleet.decide();
      expect([count(fleet), clockWaits(fleet.ledger, fleet.now).at(-1).message]).toEqual([
        1,
        expect.stringContaining('night'),
      ]);
    });
    await fleet.push(web(1, 6), scaler(rules));
    await offBy(fleet, -YEAR);
    fleet.wait(MINUTE);
    expect(count(fleet)).toBe(6);
  });
});

describe('an explicit rememberJobsFor', () => {
  const always = [cluster('a'), policy('p', undefined, on('a')), fleetSettings({ rememberJobsFor: '30d' })];
  async function finished() {
    const fleet = await JobFleet.of([cluster('a')]);
    await fleet.commit(always, job('j'));
    fleet.reportShares('a', 'j', 'Complete');
    return fleet;
  }
  async function runsOnRevert(fleet, days) {
    fleet.reportHealthy('a');
    fleet.now += days * DAY;
    await fleet.commit(always, job('j'));
    return fleet.works('a').length > 0;
  }

  it.each([YEAR, 40 * DAY, -YEAR].flatMap((error) => [29, 31].map((days) => [error, days])))(
    'is not changed by a clock off by %i ms, at the removal or later: a revert after %i days',
    async (error, days) => {
      const later = await finished();
      await later.commit(always);
      await offBy(later, error, async () => {
        await later.commit(always, cluster('b'));
        await later.commit(always, cluster('b'), cluster('c'));
      });
      later.decide();
      const during = await finished();
      await offBy(during, error, () => during.commit(always));
      during.decide();
      expect([await runsOnRevert(later, days), await runsOnRevert(during, days)]).toEqual([days > 30, days > 30]);
    },
  );
});

describe('a wait', () => {
  async function soaking(error = 0) {
    const stages = [stage('canary', ['a'], { soak: '24h' }), stage('production')];
    const fleet = await RolloutFleet.running('ab', [policy('all'), rollout(stages)], web(1));
    await offBy(fleet, error, async () => {
      await fleet.push(web(2));
      fleet.settle();
    });
    return fleet;
  }
  const after = (fleet, ...hours) => hours.map((each) => (passHours(fleet, each), fleet.versions));

  it.each(wrong())('for a soak that began with a clock %s lasts as long as it should', async (_, error) => {
    expect(after(await soaking(error), 0, 23.5, 1)).toEqual(['2 1', '2 1', '2 2']);
  });

  it.each(wrong())('for a soak is neither ended nor begun again by a clock %s', async (_, error) => {
    const fleet = await soaking();
    fleet.now += 10 * HOUR;
    await offBy(fleet, error, () => fleet.push(web(2), cluster('unrelated')));
    expect(after(fleet, 0, 13.5, 1)).toEqual(['2 1', '2 1', '2 2']);
  });

  it('that release 0.1.0 began in the future is shown, and begins again', async () => {
    const fleet = await soaking(YEAR);
    expect(clockWaits(fleet.ledger, fleet.now)).toMatchObject([{ message: expect.stringContaining('2031') }]);
    downgrade(fleet);
    expect(after(fleet, 0, 23.5, 1)).toEqual(['2 1', '2 1', '2 2']);
  });

  async function tainted(error) {
    const app = deployment('web', 1);
    const placement = { ...orderedAffinities('a', 'b'), ...tolerating(600, 'repair') };
    const fleet = await OutageFleet.running('ab', app, policy('p', [app], placement));
    await offBy(fleet, error, () => fleet.editCluster('a', { taints: [{ key: 'repair', effect: 'NoExecute' }] }));
    return fleet;
  }

  it.each(wrong())('for a taint that was first seen with a clock %s lasts as long as it should', async (_, error) => {
    const fleet = await tainted(error);
    const hasMoved = (seconds) => (fleet.advanceSeconds(seconds), 'b' in fleet.placed('web'));
    expect([0, 590, 20].map(hasMoved)).toEqual([false, false, true]);
  });

  it.each(wrong())('for the limit on evictions goes on after a clock %s', async (_, error) => {
    const apps = Array.from({ length: 10 }, (_, index) => deployment(`app-${index}`, 1));
    const placed = policy('p', apps, orderedAffinities('a', 'b'), { failover: { cluster: {} } });
    const fleet = await OutageFleet.running('ab', apps, placed, fleetSettings({ evictionsPerMinute: 4 }));
    await offBy(fleet, error, () => fleet.stopHeartbeats('a'));
    expect([0, 14, 2].map((seconds) => (fleet.advanceSeconds(seconds), fleet.works('b').length))).toEqual([4, 4, 5]);
  });

  it.each(wrong())("for a former member's repository keeps its age after a clock %s", async (_, error) => {
    const fleet = await OutageFleet.running('a');
    await offBy(fleet, error, async () => {
      await fleet.setResources(cluster('b'));
      fleet.ledger = { ...fleet.ledger, departures: [{ name: 'gone', stateRepo: 'state.git', since: fleet.now }] };
    });
    fleet.decide();
    expect(fleet.ledger.departures[0].since).toBeCloseTo(fleet.now, -1);
  });

  it('does not have two hubs whose clocks differ correct each other for ever', async () => {
    const fleet = await tainted(0);
    const { sequence } = fleet.ledger;
    for (let poll = 0; poll < 10; poll++) {
      await offBy(fleet, -HOUR);
      fleet.advanceSeconds(10);
    }
    expect([fleet.ledger.sequence - sequence, fleet.placed('web')]).toEqual([2, { a: 1 }]);
  });

  it.each(['a taint', 'an unhealthy workload'])(
    'for %s that is over is not begun again by a second hub',
    async (cause) => {
      const app = deployment('web', 1);
      const placement = { ...orderedAffinities('a'), ...tolerating(60, 'repair') };
      const failover = { application: { decisionConditions: { tolerationSeconds: 60 } } };
      const fleet = await OutageFleet.running(
        'a',
        app,
        policy('p', [app], placement, { failover, propagateDeps: true }),
      );
      if (cause === 'a taint') await fleet.editCluster('a', { taints: [{ key: 'repair', effect: 'NoExecute' }] });
      else fleet.reportUnhealthy('a');
      const poll = async (times) => {
        for (let each = 0; each < times; each++) {
          await offBy(fleet, HOUR);
          fleet.advanceSeconds(10);
        }
        return fleet.ledger.sequence;
      };
      const settled = await poll(10);
      expect(await poll(10)).toBe(settled);
    },
  );
});
