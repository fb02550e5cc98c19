import pino from 'pino';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { Election } from '../../../src/gateway/leader/election.js';
import { addressOf, holderIdentity } from '../../../src/gateway/leader/holder.js';
import { KubeError } from '../../../src/kube/errors.js';
import type { LockReading } from '../../../src/kube/lease-expiry.js';
import { systemClock } from '../../../src/runtime/clock.js';

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date', 'performance'] }));
afterEach(() => void vi.useRealTimers());

const wait = (seconds: number) => vi.advanceTimersByTimeAsync(seconds * 1000);

/** Hubs that are named by their ports, and their Lease. test/live/gateway-failover.test.ts has the real one. */
class Hubs {
  lease?: LockReading;
  /** The status with which the API server fails every request. */
  failure?: number;
  /** As when etcd is full, or a webhook is down. */
  isReadOnly = false;
  readonly running = new Map<number, { election: Election; ended: AbortController; isBusy?: boolean }>();
  /** What hub 2 cannot reach. */
  lostToSecond: ('lease' | 'hub' | 'url')[] = [];
  /** Called before each write of the Lease. */
  onUpdate = (): void => {};
  #started = 0;

  async start(port: number, advertised = port): Promise<void> {
    const reaches = (what: 'lease' | 'hub' | 'url'): boolean => port !== 2 || !this.lostToSecond.includes(what);
    const ended = new AbortController();
    const request = async (answer: () => LockReading | undefined): Promise<any> => {
      if (!reaches('lease')) throw new Error('No route');
      if (this.failure !== undefined) throw new KubeError(this.failure, 'Failed', 'The request failed');
      return answer();
    };
    const election = new Election({
      lease: {
        read: () => request(() => this.lease),
        ensure: () => request(() => (this.lease ??= { version: '0' })),
        update: ({ version }, { holderIdentity: holder }) =>
          request(() => {
            this.onUpdate();
            if (this.isReadOnly) throw new KubeError(500, 'InternalError', 'The database is full');
            if (version !== this.lease?.version) throw new KubeError(409, 'Conflict', 'The Lease has changed');
            return (this.lease = { version: `${Number(version) + 1}`, holder: (holder as string) ?? undefined });
          }),
      },
      name: `hub_${++this.#started}`,
      address: { host: '127.0.0.1', gatewayPort: advertised },
      isListening: async ({ gatewayPort }) => reaches('hub') && this.running.has(gatewayPort),
      isServedByAnother: async () =>
        reaches('url') && [...this.running.values()].some((each) => each.election.role.isActive),
      onRole: async () => {},
      clock: {
        ...systemClock,
        random: () => port / 10,
        async sleep(ms, signal) {
          await systemClock.sleep(ms, signal);
          while (hub.isBusy) await systemClock.sleep(500);
        },
      },
      logger: pino({ level: 'silent' }),
    });
    const hub = { election, ended, isBusy: false };
    this.running.set(port, hub);
    void election.run(ended.signal);
    await wait(0.1);
  }

  kill(port: number): Election {
    const { election, ended } = this.running.get(port)!;
    ended.abort();
    this.running.delete(port);
    return election;
  }

  /** After `seconds`: `1` if hub 1 is active, `2>1` if hub 2 forwards to it, and `2>` if it has nowhere to forward to. */
  async rolesAfter(seconds: number): Promise<string> {
    await wait(seconds);
    const roles = [...this.running].map(
      ([
        port,
        {
          election: { role },
        },
      ]) => (role.isActive ? port : `${port}>${role.active?.gatewayPort ?? ''}`),
    );
    return roles.sort().join(' ');
  }
}

async function pair(): Promise<Hubs> {
  const hubs = new Hubs();
  await hubs.start(1);
  await hubs.start(2);
  expect(await hubs.rolesAfter(60)).toBe('1 2>1');
  return hubs;
}

test('a standby takes over within a second of a release, and once the Lease has expired after a crash', async () => {
  const hubs = await pair();
  await hubs.kill(1).release();
  expect(await hubs.rolesAfter(1)).toBe('2');
  await hubs.start(1);
  hubs.kill(2);
  expect([await hubs.rolesAfter(13), await hubs.rolesAfter(4)]).toEqual(['1>2', '1']);
});

test('a restarted container takes the Lease of its last process at once', async () => {
  const hubs = await pair();
  hubs.kill(1);
  await hubs.start(1);
  expect(await hubs.rolesAfter(0)).toBe('1 2>1');
});

test('a hub in a long decision keeps the Lease for a minute, and steps down if it has lost it', async () => {
  const hubs = await pair();
  hubs.running.get(1)!.isBusy = true;
  expect([await hubs.rolesAfter(55), await hubs.rolesAfter(10)]).toEqual(['1 2>1', '1 2']);
  hubs.running.get(1)!.isBusy = false;
  expect(await hubs.rolesAfter(1)).toBe('1>2 2');
});

test('two hubs that advertise one address neither fight for the Lease nor forward to themselves', async () => {
  const hubs = new Hubs();
  await hubs.start(1);
  await hubs.start(2, 1);
  expect([await hubs.rolesAfter(3), await hubs.rolesAfter(30)]).toEqual(['1> 2', '1> 2']);
});

test('a standby stops forwarding before it takes the Lease, so that forwarding cannot loop', async () => {
  const hubs = await pair();
  const roles: unknown[] = [];
  hubs.kill(1);
  hubs.onUpdate = () => void roles.push(hubs.running.get(2)!.election.role);
  await wait(20);
  expect(roles[0]).toEqual({ isActive: false });
});

test('a hub that has lost the Lease without noticing does not release it', async () => {
  const hubs = await pair();
  const first = hubs.kill(1);
  await wait(20);
  await first.release();
  expect(addressOf(hubs.lease?.holder ?? '')?.gatewayPort).toBe(2);
});

test('a standby without the Lease stands in only while it finds no other hub, and then steps down', async () => {
  const hubs = await pair();
  const seen = [];
  for (const lost of [['lease', 'hub'], ['lease', 'url'], ['lease', 'hub', 'url'], []] as const) {
    hubs.lostToSecond = [...lost];
    seen.push(await hubs.rolesAfter(30));
  }
  expect(seen).toEqual(['1 2>1', '1 2>1', '1 2', '1 2>1']);
});

describe('while the API server is down', () => {
  test('the hubs keep their roles, also when it returns', async () => {
    const hubs = await pair();
    hubs.failure = 0;
    expect(await hubs.rolesAfter(300)).toBe('1 2>1');
    hubs.failure = undefined;
    expect([await hubs.rolesAfter(1), await hubs.rolesAfter(30)]).toEqual(['1 2>1', '1 2>1']);
  });

  test('a standby replaces a hub that dies, and takes the Lease later without a break', async () => {
    const hubs = await pair();
    hubs.failure = 503;
    hubs.kill(1);
    expect([await hubs.rolesAfter(14), await hubs.rolesAfter(7)]).toEqual(['2>1', '2']);
    hubs.failure = undefined;
    expect([await hubs.rolesAfter(3), await hubs.rolesAfter(16)]).toEqual(['2', '2']);
    expect(addressOf(hubs.lease!.holder!)?.gatewayPort).toBe(2);
  });

  test('one of two hubs that start becomes active', async () => {
    const hubs = new Hubs();
    hubs.failure = 0;
    await hubs.start(1);
    await hubs.start(9);
    expect(await hubs.rolesAfter(60)).toBe('1 9>');
  });
});

test('a standby replaces a hub that dies while the Lease can be read but not written', async () => {
  const hubs = await pair();
  hubs.isReadOnly = true;
  expect(await hubs.rolesAfter(200)).toBe('1 2>1');
  hubs.kill(1);
  expect([await hubs.rolesAfter(55), await hubs.rolesAfter(100)]).toEqual(['2', '2']);
});

test('a hub that may not use the Lease never becomes active or ready', async () => {
  const hubs = new Hubs();
  hubs.failure = 403;
  await hubs.start(1);
  expect([await hubs.rolesAfter(60), hubs.running.get(1)?.election.isSettled]).toEqual(['1>', false]);
});

test("the holder's identity carries its address", () => {
  for (const address of [
    { host: '10.0.0.5', gatewayPort: 8443, webhookPort: 8080 },
    { host: 'fd00::5:1', gatewayPort: 443 },
  ])
    expect(addressOf(holderIdentity('hub@1_x', address))).toEqual(address);
  for (const other of ['agent_k3j2', 'hub@example.com:443', 'hub@10.0.0.5:99999', 'hub@10.0.0:1'])
    expect(addressOf(other)).toBeUndefined();
});
