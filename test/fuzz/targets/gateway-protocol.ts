import assert from 'node:assert/strict';
import { generateSigningKey, parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { strings } from '../../../src/crypto/ssh-wire.js';
import { Challenges, parseChallenge } from '../../../src/gateway/protocol/challenge.js';
import { ENDPOINTS, endpointOf } from '../../../src/gateway/protocol/endpoints.js';
import { LONGEST_HOLD_MS, parsePoll, parsePollAnswer, pollAnswer } from '../../../src/gateway/protocol/poll.js';
import { parseProbeAnswer, probeAnswer } from '../../../src/gateway/protocol/probe.js';
import { REPLAY_WINDOW, ReplayWindow } from '../../../src/gateway/protocol/replay-window.js';
import { parseBodyClaim, parseRequestHeader } from '../../../src/gateway/protocol/session.js';
import { parseSignIn, sessionKeyOf, signInAnswer, startSignIn } from '../../../src/gateway/protocol/sign-in.js';
import { isOid } from '../../../src/git/objects/codec.js';
import { applyEdits, editsOf, mutateBytes, mutateText } from '../harness/mutate.js';
import type { FuzzRandom } from '../harness/random.js';
import { type Target, refuse, shared } from '../harness/target.js';

const BODY = Buffer.from('0000');
const TIPS = { work: 'a'.repeat(40), status: 'b'.repeat(40) };

/** Everything that passes between a hub and an agent that signs in, polls and fetches. */
const conversation = shared(() => {
  const challenges = new Challenges();
  const challenge = challenges.issue(0);
  const key = parseSigningKey(generateSigningKey('').privateText);
  const pending = startSignIn(parseChallenge(challenge), 'eu-1', key, 'https://gateway.example.com');
  const sessionKey = sessionKeyOf(parseSignIn(pending.authorization), challenges.exchange);
  const answer = signInAnswer(Buffer.from('123456'), sessionKey);
  const session = pending.finish(Buffer.from(answer));
  const requests = [
    { target: '/p', header: session.authorizePoll({ known: TIPS, isHeartbeat: true, holdMs: 8000 }) },
    { target: '/fleet/git-upload-pack', header: session.authorize('POST', ENDPOINTS.fetch, BODY) },
  ];
  return { challenges, challenge, pending, sessionKey, answer, requests };
});

/** Changes a header as text, or the bytes that its longest base64url run stands for, or now and then nothing. */
function mutateHeader(random: FuzzRandom, header: string): string {
  if (random.oneIn(20)) return header;
  if (random.oneIn(3)) return mutateText(random, header, ['Gitmada ', 'v1="', 'v2="a", ', 'Basic realm="x", ', '=']);
  return header.replace(/[\w-]{40,}/, (run) =>
    mutateBytes(random, Buffer.from(run, 'base64url')).toString('base64url'),
  );
}

const challenge: Target = {
  corpus: conversation,
  mutate: (random, { challenge }) => mutateHeader(random, challenge),
  extremes: {
    '16 KiB of commas and spaces': () => `${', '.repeat(4096)}${' '.repeat(8192)}`,
    '16 KiB of open quotes': () => `Gitmada${' v1="'.repeat(3000)}`,
  },
  read(header, { challenges }) {
    const bytes = parseChallenge(header) ?? refuse('no challenge');
    return challenges.isFresh(bytes, 0) ? bytes : refuse('not issued here');
  },
  use: (bytes, _, { challenge }) => assert.deepEqual(bytes, parseChallenge(challenge), 'a forged challenge'),
};

const signIn: Target = {
  corpus: conversation,
  cost: 4,
  mutate: (random, { pending }) => mutateHeader(random, pending.authorization),
  extremes: { 'a field of 4 GiB': () => `G1-Sign-In ${Buffer.alloc(12_000, 255).toString('base64url')}` },
  read(header, { challenges }) {
    const parsed = parseSignIn(header) ?? refuse('malformed');
    assert.match(parsed.cluster, /^[!-~]{1,253}$/, 'a name that is not fit for the log');
    return { parsed, key: sessionKeyOf(parsed, challenges.exchange) ?? refuse('not signed') };
  },
  use({ parsed, key }, _, { pending, sessionKey }) {
    // The armor of a signature has several spellings, so a challenge is remembered as used, and not the header.
    assert.deepEqual({ ...parsed, signature: '' }, { ...parseSignIn(pending.authorization), signature: '' });
    assert.deepEqual(key, sessionKey);
  },
};

const request: Target = {
  corpus: conversation,
  mutate(random, { requests }) {
    const { target, header } = random.pick<any>(requests);
    return random.oneIn(5)
      ? { target: mutateText(random, target, Object.values(ENDPOINTS)), header }
      : { target, header: mutateHeader(random, header) };
  },
  read({ target, header }, { sessionKey }) {
    const endpoint = endpointOf(target) ?? refuse('no endpoint');
    const parsed = parseRequestHeader(header) ?? refuse('malformed');
    // An agent with a session can send any payload.
    const { holdMs = 0 } = parsePoll(parsed.payload) ?? {};
    assert.ok(holdMs >= 0 && holdMs <= LONGEST_HOLD_MS);
    assert.ok(!parseBodyClaim(parsed.payload)?.matches(strings('another body')));
    return parsed.isAuthentic(sessionKey, 'POST', endpoint) ? endpoint : refuse('not authentic');
  },
  use(endpoint, { header }, { requests }) {
    const made = requests.find((each) => each.header === header);
    assert.equal(endpoint, made && endpointOf(made.target), 'a header that the agent did not make for this endpoint');
  },
};

const counters: Target = {
  mutate(random) {
    const start = random.pick([0, 300, 2 ** 32 - 1001]);
    const near = () => start + random.pick([random.below(8), REPLAY_WINDOW + random.below(8), random.below(1000)]);
    return Array.from({ length: 1 + random.below(40) }, near);
  },
  read(all: number[]) {
    const window = new ReplayWindow();
    const taken = [0];
    for (const counter of all) {
      const isNew = !taken.includes(counter) && Math.max(...taken) - counter < REPLAY_WINDOW;
      assert.equal(window.take(counter), isNew);
      if (isNew) taken.push(counter);
    }
    return taken.length > all.length || refuse('repeated or too old');
  },
};

const answers: Target = {
  corpus: conversation,
  cost: 4,
  mutate(random, { answer }) {
    const text = random.pick([answer, pollAnswer(TIPS), probeAnswer({ instance: 'a', ready: true, versions: [1] })]);
    const value = JSON.parse(text);
    return random.oneIn(2) ? mutateText(random, text) : JSON.stringify(applyEdits(value, editsOf(random, value)));
  },
  extremes: { '500,000 levels': () => '['.repeat(5e5) + ']'.repeat(5e5) },
  read(text, { pending }) {
    const body = Buffer.from(text);
    const read = { tips: parsePollAnswer(body), probe: parseProbeAnswer(body), session: pending.finish(body) };
    return Object.values(read).some(Boolean) ? read : refuse('not from a gateway');
  },
  use({ tips, probe, session }, text, { answer }) {
    for (const tip of Object.values<string>(tips ?? {})) assert.ok(isOid(tip));
    if (probe) assert.deepEqual(parseProbeAnswer(Buffer.from(probeAnswer(probe))), probe);
    if (session) for (const part of Object.values<string>(JSON.parse(answer))) assert.ok(text.includes(part));
  },
};

export const gatewayProtocolTargets = {
  challenge,
  'sign-in': signIn,
  'request-header': request,
  counters,
  'gateway-answers': answers,
};
