// Targets for the parsers of short strings.
import assert from 'node:assert/strict';
import { matchesQuery, parseLabelQuery } from '../../../src/api/kubernetes/label-query.js';
import { formatQuantity, parseQuantity } from '../../../src/api/kubernetes/quantity.js';
import { parseCron } from '../../../src/base/cron/schedule.js';
import { CronError } from '../../../src/base/cron/syntax.js';
import { parseDuration } from '../../../src/base/duration.js';
import { depthUnder } from '../../../src/git/credentials/url-prefix.js';
import { GitError } from '../../../src/git/errors.js';
import { parseLocation } from '../../../src/git/location.js';
import { hasKey, hostKeysFor } from '../../../src/git/transport/known-hosts.js';
import { InstructionBudget, LimitExceeded } from '../../../src/kinds/lua/budget.js';
import { Matcher } from '../../../src/kinds/lua/patterns.js';
import { NetworkError } from '../../../src/net/errors.js';
import { proxyFor } from '../../../src/net/proxy-settings.js';
import { overrideImage } from '../../../src/overrides/image.js';
import { mutateText } from '../harness/mutate.js';
import { type Target, refuse } from '../harness/target.js';

/**
 * Each of `units` is repeated to lengths around the parsers' limits, and followed by a character that is never valid.
 */
export function textTarget(seeds: string[], words: string[], units: string[], rest: Omit<Target, 'mutate'>): Target {
  const runs = units.flatMap((unit) =>
    [30, 990, 9900, 500_000].map((length) => [
      `${JSON.stringify(unit)} up to ${length} characters`,
      () => `${unit.repeat(length / unit.length)}§`,
    ]),
  );
  return {
    mutate: (random) => mutateText(random, random.pick(seeds), words),
    ...rest,
    extremes: { ...Object.fromEntries(runs), ...rest.extremes },
  };
}

const quantity = textTarget(
  ['100m', '1.5Gi', '-12e3', '+.5', '7E', '3n'],
  [...'eEimkMG.01', 'Ki', 'e-99'],
  ['9', '1e'],
  {
    read: (text) => parseQuantity(text) ?? refuse('no quantity'),
    use(milli) {
      // A larger quantity may format to a string that is over the parser's length limit.
      if (String(milli).length > 90) return;
      for (const style of ['decimal', 'binary'] as const)
        assert.equal(parseQuantity(formatQuantity(milli, style)), milli);
    },
  },
);

const duration = textTarget(['1h30m', '500ms', '1.5d'], [...'smhd.19', 'ms'], ['1', '1m', '1.'], {
  read: (text) => parseDuration(text) ?? refuse('no duration'),
  use: (ms) => assert.ok(Number.isFinite(ms) && ms >= 0),
});

const IMAGES = ['nginx', 'localhost:5000/a/b_c:1.27-x', `[::1]:80/a:v1@sha256:${'a'.repeat(64)}`, 'a.example/b--c/d'];
const image = textTarget(IMAGES, [...'/:@._-a', '__'], ['a', 'a.', 'a-', 'a/', 'a__', 'a-a.', '0-0/'], {
  read: (text) => overrideImage(text, { component: 'Registry', operator: 'add' }) ?? refuse('no image'),
  use(unchanged, text) {
    assert.equal(unchanged, text);
    const tagged = overrideImage(text, { component: 'Tag', operator: 'replace', value: 'v2' });
    assert.match(tagged, /^[^@]+:v2$/);
  },
});

const NOW = Date.parse('2030-03-30T12:00:30Z');
const SCHEDULES = ['*/5 1-3,7 * JAN-jun mon', '0 0 29 2 ?', '@every 1h30m', '@daily', '30 2 31 * 0/2'];
const ZONES = ['UTC', 'Europe/Berlin', 'Australia/Lord_Howe', 'Etc/GMT+12'];
const cron: Target = {
  cost: 2,
  mutate: (random) => ({
    schedule: mutateText(random, random.pick(SCHEDULES), [...'*?/-,0123 ', 'TZ=', 'feb', 'µs']),
    zone: random.oneIn(10) ? mutateText(random, random.pick(ZONES)) : random.pick(ZONES),
  }),
  extremes: {
    'a day that never comes': () => ({ schedule: '* * 30 2 *', zone: ZONES[1] }),
    'no minute': () => ({ schedule: ', * * * *', zone: ZONES[1] }),
    'a million ranges': () => ({ schedule: `${'*,'.repeat(1e6)} * * * *`, zone: 'UTC' }),
    'a zone of 10 MB': () => ({ schedule: '@daily', zone: 'A/'.repeat(5e6) }),
  },
  errors: [CronError],
  read: ({ schedule, zone }) => parseCron(schedule, zone),
  use(schedule) {
    const tick = schedule.next(NOW);
    if (tick === undefined) return;
    assert.ok(tick > NOW);
    assert.deepEqual([schedule.latest(NOW, tick), schedule.latest(NOW, tick - 1)], [tick, undefined]);
  },
};

const QUERIES = ['a=b,c!=d', 'example.com/tier in (a, b),!x', 'n>1,m notin (z)'];
const labelQuery = textTarget(QUERIES, [...'(),!=<> ', ' in ', 'constructor'], [',', 'a,', 'a.', ' ', '(a,'], {
  errors: [Error],
  read: (text) => parseLabelQuery(text),
  use: (query) => matchesQuery(query, { a: 'b', n: '2' }),
});

const ADDRESSES = [
  'https://me:hunter2@git.example:8443/a/b.git/',
  'ssh://git@[::1]:22/~me/a%20b',
  'git@git.example:a/b.git',
  'file:///srv/a%20b',
];
const address = textTarget(
  ADDRESSES,
  [...'@:/[]%?#-', '://', '::', '%00', '%2e%2e', '%ff'],
  ['@', 'a:', '/', '[', 'a@['],
  {
    errors: [GitError],
    read: (text) => parseLocation(text),
    use(location) {
      if (location.kind === 'local') return;
      assert.equal(depthUnder(location, location), 0);
      if (location.kind === 'http')
        assert.deepEqual(parseLocation(location.url), { ...location, username: '', password: '' });
      else assert.doesNotMatch(`${location.username} ${location.host} ${location.path}`, /^-|^\S* -|^\S* \S* -/);
    },
  },
);

const PROXIES = ['http://me:pw@proxy.example:3128\n.other.example,10.0.0.0/8 [fd00::1]:443,fd00::/64,fe80::1%a'];
const proxy = textTarget(PROXIES, [...'[]:/,*%', '::', '/129', '/00'], ['[', ':', '1.'], {
  errors: [NetworkError],
  read(text) {
    const [HTTPS_PROXY, NO_PROXY = text] = text.split('\n');
    return ['git.example', '10.1.2.3', 'fd00::2'].map((host) =>
      proxyFor({ HTTPS_PROXY, NO_PROXY }, 'https', { host, port: 443 }),
    );
  },
});

const SERVER = { host: 'a-rather-long-name-in-a-data-centre.aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.example', port: 2222 };
const HOSTS = [
  `[${SERVER.host}]:2222,other ssh-ed25519 AAAA\n@revoked * ssh-rsa BBBB\n*.ex?mple,!b* ssh-rsa BBBB\n`,
  '# hashed\n|1|c2FsdA==|aGFzaA== ssh-ed25519 AAAA\n*.example ssh-ed25519 CCCC me\n',
];
const knownHosts = textTarget(HOSTS, [...'*?!,|', '@cert-authority '], [' ', '@a ', '|1|'], {
  extremes: {
    'a pattern of many stars': () => `${'*a'.repeat(20)}b ssh-ed25519 AAAA`,
    'a pattern of 1 MB': () => `${'?'.repeat(1e6)} ssh-ed25519 AAAA`,
  },
  read(text) {
    const keys = hostKeysFor(text, SERVER);
    return keys.trusted.length > 0 ? keys : refuse('unknown host');
  },
  use: ({ trusted, revoked }) => assert.ok(trusted.every(({ blob }) => !hasKey(revoked, blob))),
});

const SUBJECT = Buffer.from(`key = (a(b)c) "v1.27" ${'a'.repeat(30)}`);
const PATTERNS = ['^(%w+)%s*=%s*(%b())', '(["\'])(.-)%1', '%f[%d]%d+%.()[^%s-]?', 'a*$'];
const luaPattern = textTarget(PATTERNS, [...'%()[]^$*+-?.', '%b', '%f', '%1', '%9'], ['(', '[%', '()'], {
  giants: { 'endless backtracking': () => `${'a*'.repeat(30)}b`, 'deep backtracking': () => '.-'.repeat(1e5) },
  errors: [Error, LimitExceeded],
  read: (pattern) =>
    new Matcher(SUBJECT, Buffer.from(pattern).toString('latin1'), new InstructionBudget()).find(0, false),
  use: (match) => assert.ok(!match || (match.start <= match.end && match.end <= SUBJECT.length)),
});

export const wordTargets = {
  quantity,
  duration,
  image,
  cron,
  'label-query': labelQuery,
  address,
  proxy,
  'known-hosts': knownHosts,
  'lua-pattern': luaPattern,
};
