import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { GATEWAY_REPO } from '../../../src/api/protocol/cluster-access.js';
import { emptyLedger } from '../../../src/decide/ledger/empty.js';
import { GatewayLiveness } from '../../../src/hub/liveness/gateway-liveness.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { statusRef } from '../../../src/state/refs.js';

const PUBLIC = 'https://gateway.example.com';
const SERVICE = 'http://gitmada-hub.gitmada-system.svc:8443';
const STEP_MS = 250;

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date', 'performance'] }));
afterEach(() => void vi.useRealTimers());

/** Agents that send heartbeats, and a hub that steps only when it is woken. */
class Fleet {
  readonly liveness: GatewayLiveness;
  readonly members = new Map<string, any>();
  readonly agents = new Map<string, { periodMs: number; url?: string; sentAt: number }>();
  readonly refs = new Map<string, string>();
  readonly reports = new Map<string, any>();
  /** When each cluster was last marked Silent. */
  readonly silentAt = new Map<string, number>();
  sequence = 1;
  steps = 0;
  /** For each wake, whether it was urgent. */
  readonly wakes: boolean[] = [];
  isServing = true;
  isProbeAnswered = (): boolean => true;
  isProbeHanging = (): boolean => false;
  canConnect: (name: string) => boolean = () => true;
  stalledMs = 0;
  readonly clock = { ...systemClock, elapsed: () => performance.now() + this.stalledMs };

  constructor(names: string, heartbeatSeconds = 8) {
    for (const name of names) {
      this.members.set(name, { name, liveness: 'Reporting', stateRepo: GATEWAY_REPO, heartbeatSeconds });
      this.refs.set(statusRef(name), 'first');
      this.start(name, heartbeatSeconds);
    }
    this.liveness = new GatewayLiveness({
      clock: this.clock,
      isServing: () => this.isServing,
      statusOf: (name) => this.refs.get(statusRef(name)),
      publicUrl: () => PUBLIC,
      probe: async (_, signal) => {
        if (this.isProbeHanging()) await systemClock.sleep(60_000, signal);
        if (signal.aborted || !this.isProbeAnswered()) throw new Error('No route.');
      },
      wake: ({ isUrgent }) => void (this.wakes.push(isUrgent), this.step()),
    });
    this.step();
  }

  start(name: string, seconds = 8, url?: string): void {
    this.agents.set(name, { periodMs: seconds * 1000, url, sentAt: -Infinity });
  }

  /** Ends an agent just after a heartbeat, which is when its death takes longest to notice. Returns the time. */
  kill(name: string): number {
    this.liveness.noteHeartbeat(name, { hasCurrentReport: true });
    this.agents.delete(name);
    return this.clock.elapsed();
  }

  step(refs = this.refs) {
    const reading = () => {
      const ledger = { ...emptyLedger('test'), sequence: this.sequence, members: new Map(this.members) };
      return { ledger, refs, reports: this.reports };
    };
    this.steps++;
    const states = this.liveness.states(reading());
    for (const [name, { silent, isBack }] of states) {
      const member = this.members.get(name);
      if (silent && member.liveness === 'Reporting') this.silentAt.set(name, this.clock.elapsed());
      if (silent || isBack) this.members.set(name, { ...member, liveness: silent ? 'Silent' : 'Reporting' });
    }
    this.liveness.follow(reading());
    return states;
  }

  async run(seconds: number): Promise<this> {
    for (let ms = 0; ms < seconds * 1000; ms += STEP_MS) {
      for (const [name, agent] of this.agents) {
        if (this.clock.elapsed() - agent.sentAt < agent.periodMs || !this.canConnect(name)) continue;
        agent.sentAt = this.clock.elapsed();
        this.liveness.noteHeartbeat(name, { hasCurrentReport: true, url: agent.url });
      }
      await vi.advanceTimersByTimeAsync(STEP_MS);
    }
    return this;
  }

  get everSilent(): string {
    return [...this.silentAt.keys()].join('');
  }

  get warnings(): string[] {
    return this.liveness.warnings.map(({ code }) => code);
  }
}

describe('a dead cluster', () => {
  test.each([
    ['a', 8],
    ['abc', 8],
    ['ab', 2],
  ])('among "%s" wakes the hub after four periods of %d s, and heartbeats never do', async (names, seconds) => {
    const fleet = await new Fleet(names, seconds).run(10);
    const { steps } = fleet;
    expect((await fleet.run(70)).steps).toBe(steps);
    const [diedAt, wallTime] = [fleet.kill('a'), Date.now()];
    await fleet.run(5 * seconds);
    expect(fleet.silentAt.get('a')! - diedAt - 4000 * seconds).toSatisfy((ms) => ms > 0 && ms <= 100);
    expect([fleet.everSilent, fleet.step().get('a')?.heardAt]).toEqual(['a', wallTime]);
  });

  test('is urgent news, and a report that has been confirmed is not', async () => {
    const fleet = await new Fleet('ab').run(10);
    expect(fleet.wakes).toEqual([false]);
    fleet.kill('a');
    expect((await fleet.run(40)).wakes).toEqual([false, true]);
  });

  test('is trusted again after a period, and not for a burst of polls', async () => {
    const fleet = await new Fleet('ab').run(10);
    fleet.kill('a');
    await fleet.run(40);
    for (let poll = 0; poll < 3; poll++) fleet.kill('a');
    expect((await fleet.run(40)).members.get('a').liveness).toBe('Silent');
    fleet.start('a');
    expect((await fleet.run(7)).members.get('a').liveness).toBe('Silent');
    expect((await fleet.run(4)).members.get('a').liveness).toBe('Reporting');
    expect([fleet.step().get('a')?.late, (await fleet.run(33)).step().get('a')?.late]).toEqual([true, false]);
  });

  test('is not one whose agent has yet to be installed', async () => {
    const fleet = new Fleet('ab');
    fleet.agents.delete('a');
    fleet.refs.delete(statusRef('a'));
    fleet.members.set('a', { ...fleet.members.get('a'), liveness: 'NeverReported', hadWorks: true });
    fleet.step();
    expect((await fleet.run(120)).step().get('a')?.silent).toBe(false);
  });

  test('is not one that follows a longer period until it has the new commit', async () => {
    const fleet = await new Fleet('ab', 40).run(1);
    fleet.members.set('a', { ...fleet.members.get('a'), heartbeatSeconds: 2 });
    fleet.sequence = 2;
    fleet.step();
    expect((await fleet.run(100)).everSilent).toBe('');
    fleet.reports.set('a', { accepted: { epoch: emptyLedger('test').epoch, sequence: 2 } });
    fleet.step();
    fleet.kill('a');
    expect((await fleet.run(11)).everSilent).toBe('a');
  });
});

describe('the hub', () => {
  test('gives agents a minute after it starts, and then finds the one that is dead', async () => {
    const fleet = new Fleet('abc', 2);
    fleet.canConnect = (name) => name === 'c';
    await fleet.run(62);
    fleet.canConnect = (name) => name !== 'a';
    expect([(await fleet.run(10)).everSilent, fleet.liveness.watchedAt]).toEqual(['a', Date.now()]);
  });

  test('vouches for no cluster that it has not heard, or one that keeps restarting would vouch for ever', async () => {
    const fleet = new Fleet('ab');
    fleet.agents.delete('a');
    expect((await fleet.run(90)).liveness.watchedAt).toBeUndefined();
  });

  test('does not let a dead cluster with a long period make all status stale', async () => {
    const fleet = new Fleet('ab', 3600);
    fleet.agents.delete('a');
    expect((await fleet.run(63)).liveness.watchedAt).toBe(Date.now());
  });

  test('takes a cluster for late until it is heard after the one that fell silent', async () => {
    const fleet = new Fleet('ab');
    fleet.members.set('a', { ...fleet.members.get('a'), heartbeatSeconds: 2 });
    fleet.reports.set('a', { accepted: { epoch: emptyLedger('test').epoch, sequence: 2 } });
    fleet.step();
    for (const name of 'ab') fleet.kill(name);
    expect([(await fleet.run(9)).everSilent, fleet.step().get('b')?.late]).toEqual(['a', true]);
    const { steps } = fleet;
    fleet.start('b');
    expect([(await fleet.run(1)).steps, fleet.step().get('b')?.late]).toEqual([steps + 1, false]);
  });

  test('drops the silence that it has counted when it finds that another hub has been serving', async () => {
    const fleet = new Fleet('ab');
    fleet.kill('a');
    await fleet.run(40);
    fleet.liveness.noteOtherWriter();
    expect(fleet.step().get('a')?.silent).toBe(false);
  });

  test('takes a cluster that has not reconnected for late, so that nothing fails over to it', async () => {
    const fleet = new Fleet('ab');
    fleet.agents.delete('b');
    fleet.kill('a');
    expect((await fleet.run(33)).everSilent).toBe('a');
    expect(fleet.step().get('b')).toMatchObject({ silent: false, late: true });
  });

  test('counts nothing as a standby', async () => {
    const fleet = new Fleet('a');
    fleet.kill('a');
    fleet.isServing = false;
    expect((await fleet.run(120)).step().get('a')?.silent).toBe(false);
  });

  test('does not count the time in which heartbeats wait for its event loop', async () => {
    const fleet = await new Fleet('ab', 2).run(10);
    fleet.stalledMs += 12_000;
    fleet.liveness.noteHeartbeat('b', { hasCurrentReport: true });
    fleet.step();
    expect((await fleet.run(10)).everSilent).toBe('');
  });

  test('gives agents time to reconnect after its machine was paused', async () => {
    const fleet = await new Fleet('ab', 2).run(10);
    fleet.stalledMs += 600_000;
    fleet.canConnect = (name) => name === 'b';
    expect([(await fleet.run(60)).everSilent, (await fleet.run(10)).everSilent]).toEqual(['', 'a']);
  });

  test('counts nothing while another serving hub writes, and warns at its second write', async () => {
    const fleet = await new Fleet('ab').run(10);
    fleet.kill('a');
    const warnings = [];
    for (let minute = 0; minute < 3; minute++) {
      fleet.liveness.noteOtherWriter();
      warnings.push((await fleet.run(60)).warnings.join());
    }
    expect([fleet.everSilent, warnings]).toEqual(['', ['', 'TwoActiveHubs', 'TwoActiveHubs']]);
    expect([(await fleet.run(190)).everSilent, fleet.warnings]).toEqual(['a', []]);
  });
});

describe('the way in', () => {
  test('that the hub cannot try itself is proven by another cluster, and by nothing once that is gone', async () => {
    const fleet = new Fleet('ab');
    fleet.isProbeAnswered = () => false;
    expect((await fleet.run(40)).liveness.warnings[0]?.message).toMatch(
      /cannot reach its own gateway at https.*No route/,
    );
    fleet.kill('a');
    expect((await fleet.run(33)).everSilent).toBe('a');
    const diedAt = Date.now();
    fleet.kill('b');
    expect([(await fleet.run(200)).everSilent, fleet.liveness.watchedAt]).toEqual(['a', diedAt + 32_000]);
  });

  test('is not proven by a cluster that uses the Service', async () => {
    const fleet = new Fleet('ab');
    fleet.isProbeAnswered = () => false;
    fleet.start('b', 8, SERVICE);
    await fleet.run(10);
    fleet.kill('a');
    expect((await fleet.run(200)).everSilent).toBe('');
  });

  test('may be down for long, and agents may then take a minute', async () => {
    const fleet = await new Fleet('abc').run(10);
    fleet.isProbeAnswered = fleet.canConnect = () => false;
    expect((await fleet.run(700)).warnings).toEqual(['GatewayUnreachable']);
    fleet.isProbeAnswered = () => true;
    fleet.canConnect = (name) => name === 'c';
    expect([(await fleet.run(60)).everSilent, fleet.warnings]).toEqual(['', []]);
    fleet.canConnect = (name) => name !== 'a';
    expect((await fleet.run(45)).everSilent).toBe('a');
  });

  test('that the hub cannot try itself may be down too, and agents may then take a minute', async () => {
    const fleet = new Fleet('ab');
    fleet.isProbeAnswered = () => false;
    await fleet.run(10);
    fleet.canConnect = () => false;
    await fleet.run(120);
    fleet.canConnect = (name) => name === 'b';
    expect([(await fleet.run(60)).everSilent, (await fleet.run(40)).everSilent]).toEqual(['', 'a']);
  });

  test('may refuse new connections for hours, as with an expired certificate, while old ones work', async () => {
    const fleet = await new Fleet('ab').run(10);
    fleet.isProbeAnswered = () => false;
    fleet.kill('a');
    expect([(await fleet.run(750)).everSilent, fleet.warnings]).toEqual(['', ['GatewayUnreachable']]);
  });

  test('may drop requests without an answer, for longer than a short period leaves', async () => {
    const fleet = await new Fleet('ab', 2).run(10);
    const diedAt = fleet.kill('a');
    fleet.isProbeHanging = () => fleet.clock.elapsed() > diedAt + 3500;
    expect((await fleet.run(30)).everSilent).toBe('');
  });

  test('may be half down', async () => {
    const fleet = await new Fleet('ab').run(10);
    let probes = 0;
    fleet.isProbeAnswered = () => ++probes % 3 > 0;
    fleet.kill('a');
    expect([(await fleet.run(200)).everSilent, fleet.warnings]).toEqual(['', ['GatewayUnreachable']]);
  });
});

test('a report is in doubt until its agent confirms it, and again if the gateway drops it', async () => {
  const fleet = new Fleet('a');
  const isInDoubt = (refs?: Map<string, string>) => fleet.step(refs).get('a')?.mayHaveLostReport;
  const push = (commit: string): Map<string, string> => {
    const before = new Map(fleet.refs);
    fleet.refs.set(statusRef('a'), commit);
    fleet.liveness.noteReport('a');
    return before;
  };
  fleet.liveness.noteHeartbeat('a', { hasCurrentReport: false });
  expect(isInDoubt()).toBe(true);
  expect([isInDoubt(push('second')), isInDoubt(), isInDoubt(push('third'))]).toEqual([true, false, false]);
  fleet.refs.set(statusRef('a'), 'second');
  expect(isInDoubt()).toBe(true);
  const { steps } = fleet;
  expect([(await fleet.run(3)).steps, isInDoubt()]).toEqual([steps + 1, false]);
});

test('a report is in doubt once no heartbeat has confirmed it for four periods', async () => {
  const fleet = await new Fleet('a').run(1);
  fleet.agents.clear();
  const doubts = [];
  for (let period = 0; period < 6; period++) {
    fleet.liveness.noteHeartbeat('a', { hasCurrentReport: false });
    doubts.push(fleet.step().get('a')?.mayHaveLostReport);
    await fleet.run(8);
  }
  expect(doubts).toEqual([false, false, false, false, false, true]);
});
