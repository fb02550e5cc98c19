import assert from 'node:assert/strict';
import { TruncatedResponse, GitError } from '../../../src/git/errors.js';
import { isOid } from '../../../src/git/objects/codec.js';
import { decodeFetch } from '../../../src/git/protocol/fetch-format.js';
import { decodePush } from '../../../src/git/protocol/push-format.js';
import { decodeAdvertisement } from '../../../src/git/protocol/v0.js';
import { FETCH_V2, decodeListRefs } from '../../../src/git/protocol/v2.js';
import { WireRemote } from '../../../src/git/protocol/wire-remote.js';
import { mutateBytes, mutateList, mutateText } from '../harness/mutate.js';
import type { FuzzRandom } from '../harness/random.js';
import type { Target } from '../harness/target.js';
import { PREFIXES, gitSamples } from './git-samples.js';
import { mutatePack, withChecksum } from './pack-entries.js';

// Answers are handled as text of one character for each byte.
const bytesOf = (text: string) => Buffer.from(text, 'latin1');
const packet = (payload: string) => ((payload.length + 4) % 65_536).toString(16).padStart(4, '0') + payload;
const band = (code: string, data: string) =>
  (data.match(/.{1,60000}/gs) ?? []).map((part) => packet(code + part)).join('');
const report = (lines: string, messages = '') =>
  bytesOf(`${band('\x02', messages)}${band('\x01', `${packet('unpack ok\n')}${lines}0000`)}0000`);
const WORDS = [
  'ERR ',
  'ok ',
  'ng ',
  'unpack ',
  'packfile\n',
  'acknowledgments\n',
  'not our ref',
  'a'.repeat(24),
  '\x03',
];
const MARKS = ['0000', '0001', '0002', '0003', '0004', 'ffff', packet('ERR no'), packet('\x03no'), packet('\x02hm')];

/** Changes packets and fixes their lengths, also those of the packets within a side band. */
function mutatePackets(random: FuzzRandom, answer: string): string {
  const packets: string[] = [];
  for (let rest = answer; rest !== ''; rest = rest.slice(packets.at(-1).length))
    packets.push(rest.slice(0, Math.max(4, parseInt(rest.slice(0, 4), 16) || 0)));
  const change = (whole: string) => {
    if (random.oneIn(5)) return random.pick(MARKS) + random.pick(['', whole]);
    if (whole.startsWith('\x0100', 4)) return packet(`\x01${mutatePackets(random, whole.slice(5))}`);
    return packet(mutateText(random, whole.slice(4), WORDS));
  };
  return mutateList(random, packets, change).join('');
}

export const mutateAnswer = (random: FuzzRandom, answer: Buffer) =>
  random.oneIn(4) ? mutateBytes(random, answer, MARKS) : bytesOf(mutatePackets(random, answer.toString('latin1')));

const listing: Target = {
  corpus: gitSamples,
  mutate: (random, { listing, advertisement }) => mutateAnswer(random, random.oneIn(10) ? advertisement : listing),
  extremes: {
    '50,000 refs': ({ head }) =>
      bytesOf(`${Array.from({ length: 50_000 }, (_, n) => packet(`${head} refs/heads/${n}\n`)).join('')}0000`),
    '32 MiB of empty packets': () => Buffer.alloc(2 ** 25, '0004'),
  },
  errors: [GitError],
  read: (answer) => decodeListRefs(answer, PREFIXES),
  use(refs) {
    for (const [ref, oid] of refs) assert.ok(isOid(oid) && PREFIXES.some((prefix) => ref.startsWith(prefix)));
  },
};

const advertisement: Target = {
  corpus: gitSamples,
  mutate(random, samples) {
    const header = bytesOf(random.oneIn(2) ? `${packet('# service=git-upload-pack\n')}0000` : '');
    return mutateAnswer(
      random,
      Buffer.concat([header, random.oneIn(5) ? samples.advertisement : samples.advertisementV0]),
    );
  },
  extremes: listing.extremes,
  errors: [GitError],
  read: (answer) => decodeAdvertisement(answer),
  use({ refs }, answer) {
    assert.equal(answer.toString('latin1', answer.length - 4), '0000', 'an answer without its closing flush');
    for (const [ref, oid] of refs) assert.ok(isOid(oid) && answer.includes(oid) && !ref.endsWith('^{}'));
  },
};

const push: Target = {
  corpus: gitSamples,
  mutate: (random, { report }) => mutateAnswer(random, report),
  extremes: {
    '50,000 refusals and as many messages': () =>
      report(packet('ng refs/heads/new no\n').repeat(50_000), 'hm\n'.repeat(50_000)),
  },
  giants: { '64 MiB of one-letter messages': () => report('', 'a\n'.repeat(2 ** 25)) },
  errors: [GitError],
  read: (answer, { updates }) => decodePush(Buffer.from(answer), updates),
  use(results, answer, { updates }) {
    assert.equal(results.size, updates.length);
    for (const [ref, { ok }] of results)
      assert.ok(!ok || answer.includes(`ok ${ref}`), 'a push that was not confirmed');
  },
};

const fetchAnswer = (rest: string) => bytesOf(packet('packfile\n') + rest);
const crumbs = () => Buffer.concat([fetchAnswer(''), Buffer.alloc(6 * 2 ** 23, '0006\x01a')]);

/** A whole fetch from a server that sends these responses in order. A response with `cut` is truncated at that byte. */
const fetch: Target = {
  corpus: gitSamples,
  cost: 6,
  mutate(random, { fetches }) {
    return random.stack([], (answers) => {
      const seed = random.pick<Buffer>(fetches);
      const bytes = random.choose(
        () => seed,
        () => mutateAnswer(random, seed),
        () =>
          fetchAnswer(
            `${band('\x01', withChecksum(mutatePack(random, decodeFetch(Buffer.from(seed), FETCH_V2))).toString('latin1'))}0000`,
          ),
      );
      return [
        { bytes, cut: answers.length > 0 || random.oneIn(8) ? random.below(bytes.length) : undefined },
        ...answers,
      ];
    });
  },
  giants: {
    '48 MiB in packets of one byte': () => [{ bytes: Buffer.concat([crumbs(), bytesOf('0000')]) }],
    'the same, cut off': () => [{ bytes: crumbs(), cut: Infinity }],
  },
  errors: [GitError],
  async read(answers, { behind, head, parent, advertisement }) {
    const queue = [...answers];
    const transport = {
      async request() {
        const { bytes, cut } = queue.shift() ?? { bytes: Buffer.alloc(0), cut: 0 };
        // A copy, since decoding overwrites an answer.
        const answer = Buffer.from(bytes.subarray(0, cut));
        if (cut !== undefined) throw new TruncatedResponse('Cut off.', answer);
        return answer;
      },
      advertise: async () => advertisement,
      redact: (text) => text,
    };
    const store = behind();
    try {
      await new WireRemote('sample', transport).fetch(store, { wants: [head], haves: [parent] });
    } catch (error) {
      assert.ok(!store.has(head), 'a commit was kept from a fetch that failed');
      throw error;
    }
    return store;
  },
  use: (store, _, { head }) => assert.ok(store.hasWholeCommit(head)),
};

/** A whole fetch in protocol v0, where a refused want leads to more requests. */
const fetchV0: Target = {
  ...fetch,
  giants: undefined,
  mutate: (random, { fetchesV0 }) =>
    random.stack([], (answers) => {
      const seed = random.pick<Buffer>(fetchesV0);
      const bytes = random.oneIn(3) ? seed : mutateAnswer(random, seed);
      return [{ bytes, cut: random.oneIn(4) ? random.below(bytes.length) : undefined }, ...answers];
    }),
  // The first answer is the empty one that such a server gives to a request in version 2.
  read: (answers, samples) =>
    fetch.read([{ bytes: Buffer.alloc(0) }, ...answers], { ...samples, advertisement: samples.advertisementV0 }),
};

export const wireTargets = { 'ls-refs': listing, advertisement, 'push-report': push, fetch, 'fetch-v0': fetchV0 };
