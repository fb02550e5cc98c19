import { createHmac } from 'node:crypto';
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { ClusterSet } from '../../src/api/ledger/cluster-set.js';
import { encodeText } from '../../src/base/text.js';
import { Network } from '../../src/net/network.js';
import { CredentialReader } from '../../src/notify/delivery/credentials.js';
import { hubFilesIn } from '../../src/notify/delivery/hub-files.js';
import { postThrough } from '../../src/notify/delivery/post.js';
import { draftsOf } from '../../src/notify/messages.js';
import { payloadOf, signatureHeaders } from '../../src/notify/receivers/payloads.js';
import { temporaryFolder } from '../git/fixtures.js';
import { deployment } from '../support/manifests.js';
import { startReceiver } from './receiver.js';
import { CRASH, MINUTE, NotifyRig, SIGNING_KEY, notifier } from './rig.js';

const FOLDER = temporaryFolder();
const NOW = Date.parse('2030-01-01T00:00:00Z');
const HOSTILE =
  '<!channel> <https://evil.example|bank> [a](https://evil.example) *b* & {{DATE(2030-01-01T00:00:00Z)}}\u202e\n# c';

function messageOf(findings) {
  const all = findings.map(({ name = 'web', clusters = ['a'], message = 'Exits' }) => ({
    event: 'WorkloadFailed',
    subject: { kind: 'Deployment', namespace: 'shop', name, key: `apps/Deployment/shop/${name}` },
    clusters: ClusterSet.of(clusters),
    reason: 'CrashLoopBackOff',
    message,
  }));
  return { ...draftsOf(all)[0], id: 'msg_1', time: NOW, commit: 'c'.repeat(40) };
}

const bodyOf = (type, message) => payloadOf({ type, name: 'ops' }, message, [Buffer.alloc(32)], NOW).body;
const largest = (filler) =>
  messageOf(
    Array.from({ length: 200 }, (_, index) => ({
      name: `${index}${filler.repeat(250)}`,
      clusters: Array.from({ length: 20 }, (__, each) => `${each}`.padEnd(48, 'x')),
      message: `${index % 20} ${filler.repeat(5000)}`,
    })),
  );

describe('payloads', () => {
  it('for Slack hold only plain text, with its three control characters escaped', () => {
    const body = bodyOf('Slack', messageOf([{ name: '<!here>', message: HOSTILE }]));
    const { text, mrkdwn, blocks } = JSON.parse(body);
    expect(body).not.toMatch(/[<>\u202e]|&(?!amp;|lt;|gt;)|"type":"mrkdwn"/);
    expect({ text, mrkdwn }).toEqual({ text: 'Deployment shop/&lt;!here&gt; is failing on a', mrkdwn: false });
    expect(blocks.map(({ type }) => type)).toEqual(['header', 'section', 'section', 'context']);
    expect(blocks[2].text.text).toBe("Run: gitmada explain 'deployment/&lt;!here&gt;' -n shop");
  });

  it('for Teams are an Adaptive Card of text runs, which read no Markdown', () => {
    const { type, attachments } = JSON.parse(bodyOf('Teams', messageOf([{ message: HOSTILE }])));
    const [{ contentType, content }] = attachments;
    expect([type, contentType, content.type]).toEqual([
      'message',
      'application/vnd.microsoft.card.adaptive',
      'AdaptiveCard',
    ]);
    expect(new Set(content.body.flatMap((block) => [block.type, ...block.inlines.map((run) => run.type)]))).toEqual(
      new Set(['RichTextBlock', 'TextRun']),
    );
    expect(content.body[1].inlines[0].text).toMatch(/^<!channel> .* \{ \{DATE\(.*\}\} # c$/);
  });

  it.each(['x', '&', '"', '語', '😀'])("keep to each receiver's limits when full of %s", (filler) => {
    for (const message of [largest(filler), messageOf([{ name: filler.repeat(253) }])]) {
      const { blocks } = JSON.parse(bodyOf('Slack', message));
      const lengths = blocks.map(({ text, elements }) => (text ?? elements[0]).text.length);
      expect([
        blocks.length <= 50,
        lengths[0] <= 150,
        Math.max(...lengths) <= 3000,
        Math.min(...lengths) > 0,
      ]).not.toContain(false);
      expect(bodyOf('Slack', message)).not.toMatch(/\\ud[89a-f]|&\w*…/);
      expect(2 * Buffer.byteLength(bodyOf('Teams', message))).toBeLessThan(28_000);
      expect(Buffer.byteLength(bodyOf('Webhook', message))).toBeLessThan(20_000);
    }
  });

  it("for a webhook match the test vector of Standard Webhooks' libraries", () => {
    const key = Buffer.from('MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw', 'base64');
    const headers = signatureHeaders('msg_p5jXN8AQM9LWM0D4loKWxJek', '{"test": 2432232314}', [key], 1614265330_000);
    expect(headers['webhook-signature']).toBe('v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=');
  });

  it('for a webhook are signed as Standard Webhooks says, with each key', () => {
    const keys = [Buffer.alloc(32, 1), Buffer.alloc(24, 2)];
    const { body, headers } = payloadOf({ type: 'Webhook', name: 'ops' }, messageOf([{}]), keys, NOW + 5500);
    const signed = `msg_1.${NOW / 1000 + 5}.${body}`;
    expect(headers).toEqual({
      'webhook-id': 'msg_1',
      'webhook-timestamp': String(NOW / 1000 + 5),
      'webhook-signature': keys
        .map((key) => `v1,${createHmac('sha256', key).update(signed).digest('base64')}`)
        .join(' '),
    });
    expect(JSON.parse(body)).toEqual({
      type: 'workload.failed',
      timestamp: '2030-01-01T00:00:00.000Z',
      data: {
        id: 'msg_1',
        notifier: 'ops',
        event: 'WorkloadFailed',
        title: 'Deployment shop/web is failing on a',
        commit: 'c'.repeat(40),
        items: [
          {
            event: 'WorkloadFailed',
            subjects: [{ kind: 'Deployment', namespace: 'shop', name: 'web' }],
            subjectCount: 1,
            clusters: ['a'],
            clusterCount: 1,
            reason: 'CrashLoopBackOff',
            message: 'Exits',
          },
        ],
        omitted: 0,
        next: 'Run: gitmada explain deployment/web -n shop',
      },
    });
  });
});

it('sends alerts again before they expire, with labels that stay as a failure spreads, and resolves them', async () => {
  const notifiers = [notifier('pager', { type: 'Alertmanager' })];
  const rig = await NotifyRig.of(['a', 'b', 'c'], [deployment('web', 1)], { notifiers });
  const alertsAfter = async (ms) => {
    const from = rig.received.length;
    await rig.pass(ms);
    return rig.received
      .slice(from)
      .map(({ body, at }) =>
        body
          .filter(({ labels }) => labels.alertname === 'GitmadaWorkloadFailed')
          .map(
            ({ labels, endsAt }) =>
              `${labels.cluster ?? 'others'} ${Date.parse(endsAt) > NOW + at ? 'firing' : 'resolved'}`,
          ),
      );
  };
  rig.report({ web: CRASH }, ['a']);
  expect((await alertsAfter(2 * MINUTE)).at(-1)).toEqual(['a firing']);
  rig.report({ web: CRASH });
  await rig.pass(4 * MINUTE);
  const { pushes } = rig;
  const later = await alertsAfter(10 * MINUTE);
  expect([later.length >= 9, new Set(later.map(String)), rig.pushes]).toEqual([
    true,
    new Set(['a firing,others firing']),
    pushes,
  ]);
  rig.report();
  expect((await alertsAfter(5 * MINUTE)).filter((alerts) => !String(alerts).includes('firing')).flat()).toEqual([
    'a resolved',
    'others resolved',
  ]);
});

it.each([-180, 180])("times alerts by Alertmanager's clock, if the hub's is off by %d minutes", async (minutes) => {
  const notifiers = [notifier('pager', { type: 'Alertmanager' })];
  const rig = await NotifyRig.of(['a'], [deployment('web', 1)], { notifiers, skewMs: minutes * MINUTE });
  rig.report({ web: CRASH });
  await rig.pass(3 * MINUTE);
  const minutesLeft = rig.received.flatMap(({ body, at }) =>
    body
      .filter(({ labels }) => labels.alertname === 'GitmadaWorkloadFailed')
      .map(({ endsAt }) => Math.round((Date.parse(endsAt) - NOW - at) / MINUTE)),
  );
  expect(new Set(minutesLeft)).toEqual(new Set([60]));
});

describe('a request', () => {
  const post = (url, env = {}) =>
    postThrough(new Network({ env }))(
      { url: new URL(`${url}/hook/s3cret?sig=s3cret`), authorization: 'Bearer s3cret' },
      { body: '{}' },
      undefined,
    );
  const echoing = (status, headers = {}, body = undefined) =>
    startReceiver((request, response) =>
      response.writeHead(status, 's3cret', headers).end(body ?? JSON.stringify(request)),
    );

  it('carries the token and the JSON, and any 2xx is a success', async () => {
    const { url, requests } = await echoing(202);
    expect(await post(url)).toBeUndefined();
    expect(requests).toMatchObject([
      {
        path: '/hook/s3cret?sig=s3cret',
        body: '{}',
        headers: { authorization: 'Bearer s3cret', 'content-type': 'application/json' },
      },
    ]);
  });

  it.each([
    [400, { isPermanent: true, isRejected: true }],
    [404, { isPermanent: true, isRejected: false }],
    [429, { retryAfterMs: 7000 }],
    [503, { retryAfterMs: 7000 }],
  ])('that gets %d and an echo of itself is described without the echo', async (status, expected) => {
    const failure = await post((await echoing(status, { 'retry-after': '7' })).url);
    expect(failure).toEqual({ message: expect.stringContaining(`HTTP ${status}`), ...expected });
    expect(JSON.stringify(failure)).not.toMatch(/s3cret|127\./);
  });

  it("tells the receiver's time", async () => {
    const { url } = await echoing(200, { date: new Date(NOW).toUTCString() });
    const times = [];
    await postThrough(new Network({ env: {} }))({ url: new URL(url) }, { body: '[]', onTime: (it) => times.push(it) });
    expect(times).toEqual([NOW]);
  });

  it("keeps Slack's own error code", async () => {
    expect((await post((await echoing(410, {}, 'channel_is_archived')).url)).message).toContain(
      '(channel_is_archived)',
    );
  });

  it('follows no redirect', async () => {
    const elsewhere = await startReceiver();
    const failure = await post((await echoing(307, { location: elsewhere.url })).url);
    expect([failure.isPermanent, elsewhere.requests]).toEqual([true, []]);
  });

  it('goes through the proxy, and names no host when it cannot connect', async () => {
    const [proxy, gone] = [await startReceiver(), await startReceiver()];
    await post('http://receiver.invalid', { HTTP_PROXY: proxy.url });
    expect(proxy.requests).toMatchObject([{ path: 'http://receiver.invalid/hook/s3cret?sig=s3cret' }]);
    await gone.close();
    expect(await post(gone.url)).toEqual({
      message: 'The receiver cannot be reached (ECONNREFUSED). The hub keeps trying',
    });
  });
});

describe("the hub's files", () => {
  const URL_TEXT = 'https://receiver.invalid/s3cret';
  function read(files, type = 'Slack', folder = mkdtempSync(join(FOLDER, 'files-'))) {
    for (const [key, content] of Object.entries(files))
      if (content === 'a folder') mkdirSync(join(folder, `ops.${key}`));
      else writeFileSync(join(folder, `ops.${key}`), content);
    return new CredentialReader(hubFilesIn(folder)).read({ type, hubFiles: 'ops' });
  }

  it.each([undefined, 'utf-8', 'utf-16le'])('may end in CRLF, and have the byte order mark of %s', async (mark) => {
    const saved = (text) => encodeText({ text: `${text}\r\n`, mark });
    const { endpoints, signingKeys } = await read(
      { url: saved(URL_TEXT), token: saved('t'), 'signing-key': saved(SIGNING_KEY) },
      'Webhook',
    );
    expect([endpoints[0].url.href, endpoints[0].authorization, signingKeys]).toEqual([
      URL_TEXT,
      'Bearer t',
      [Buffer.alloc(32, 7)],
    ]);
  });

  it("may list Alertmanager's replicas, with a login", async () => {
    const { endpoints } = await read({ url: 'http://me:p%40ss@one.invalid\nhttp://two.invalid\n' }, 'Alertmanager');
    expect(endpoints.map(({ url, authorization }) => [url.href, authorization])).toEqual([
      ['http://one.invalid/', `Basic ${btoa('me:p@ss')}`],
      ['http://two.invalid/', undefined],
    ]);
  });

  it.each([
    [{}, 'ops.url in --notifier-dir is missing or empty'],
    [{ url: 'a folder' }, 'is not a plain file'],
    [{ url: 's3cret'.repeat(3000) }, 'at most 16 KiB'],
    [{ url: Buffer.from([0xff, 0x73]) }, 'Save it as UTF-8'],
    [{ url: 'receiver.invalid/s3cret' }, 'must hold one URL'],
    [{ url: `${URL_TEXT}\n${URL_TEXT}` }, 'must hold one URL'],
    [{ url: URL_TEXT, token: 's3cret\r\nX-Other: 1' }, 'must hold one word'],
    [{ url: URL_TEXT }, 'ops.signing-key in --notifier-dir must hold a key'],
    [{ url: URL_TEXT, 'signing-key': 'whsec_s3cretAA' }, 'at least 24 bytes'],
  ])('that are wrong are named, and not quoted: %#', async (files, words) => {
    const { message } = await read(files, 'Webhook').catch((error) => error);
    expect(message).toContain(words);
    expect(message).not.toContain('s3cret');
  });
});
