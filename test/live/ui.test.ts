import { renameSync } from 'node:fs';
import { request } from 'node:http';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { FleetFeed } from '../../src/ui/feed.js';
import { serveDashboard } from '../../src/ui/server.js';
import { HubRig } from '../hub/rig.js';
import { publish, reportLike, watcherOf } from '../status/status-rig.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { JobFleet } from '../support/job-fleet.js';
import { cluster, configMap, deployment, divided, job, policy } from '../support/manifests.js';
import { tool } from '../support/tools.js';

const OFFLINE = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'].map((name) => `--disable-${name}`);
const MARKUP = '<img src=x onerror="document.title=1"> **bold** [link](x)';

let browser;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: await tool('chromium'), args: [...OFFLINE, '--no-first-run'] });
});
afterAll(() => browser?.close());

async function serve(rig, { intervalMs = 200, ...options } = {}) {
  const stop = new AbortController();
  const feed = new FleetFeed(watcherOf(rig), intervalMs, stop.signal);
  const dashboard = await serveDashboard(feed, { address: '127.0.0.1', port: 0, ...options });
  const running = feed.run();
  let closed;
  const close = () => (closed ??= (stop.abort(), Promise.all([running, dashboard.close()])));
  onTestFinished(close);
  return { url: dashboard.url, close };
}

async function open(url) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 800 } });
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
  page.on('request', (each) => new URL(each.url()).host !== new URL(url).host && problems.push(each.url()));
  onTestFinished(() => page.close());
  page.setDefaultTimeout(120_000);
  await page.goto(url);
  const shows = (selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
  return { page, problems, shows };
}

test('a small fleet: the grid, filters, detail, live changes and lost contact', async () => {
  const rig = await HubRig.create();
  const clusters = [cluster('eu-1', { region: 'eu' }), cluster('us-1', { region: 'us' })];
  const paper = await JobFleet.of(clusters);
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', metadata: { name: '<img src=x>' } };
  const source = (replicas) => [
    clusters,
    policy('all', undefined, divided()),
    role,
    deployment('web', replicas),
    job('migrate', { completions: 4, parallelism: 2 }),
  ];
  await paper.commit(source(2));
  await publish(rig, paper, source(2));
  await paper.commit(source(6));
  paper.reportShares('eu-1', 'migrate', 'Complete');
  paper.report('us-1', {
    about: ({ manifest }) =>
      manifest.kind === 'Deployment' ? { applied: false, reason: 'ApplyFailed', message: MARKUP } : {},
  });
  await publish(rig, paper, source(6));
  const { url, close } = await serve(rig);
  const { page, problems, shows } = await open(url);

  await shows('#headline', 'is failing');
  expect(await page.locator('.row').first().locator('.cell').allTextContents()).toEqual(['✕ 3', '✓ 3']);
  await shows('.label', '<img src=x>');
  await shows('#detail', MARKUP);

  await page.locator('.cell.Failed').click();
  await shows('#detail', 'PropagationPolicy default/all');
  await shows('#detail', MARKUP);
  await shows('#decisions', 'Scaled 1→3 on eu-1, us-1');
  await page.locator('.label', { hasText: '<img' }).click();
  await shows('h2', '<img src=x>');
  expect(await page.locator('main img, aside img, aside a').count()).toBe(0);
  await page.locator('.label', { hasText: 'migrate' }).click();
  await shows('#detail tr', 'eu-1Complete2/2');
  await page.goBack();
  await shows('h2', '<img src=x>');

  await page.fill('#q', 'deploy');
  await page.fill('#clusters', 'region=eu');
  await page.reload();
  await shows('.corner', '1 resources × 1 clusters');
  expect(await page.inputValue('#clusters')).toBe('region=eu');
  await page.goto(url);
  await page.locator('.chip.Failed').click();
  expect(page.url()).toBe(`${url}?state=Failed`);
  expect(await page.locator('.title').allTextContents()).toEqual(['us-1']);

  paper.report('us-1');
  await publish(rig, paper, source(6));
  await shows('.empty', 'Nothing matches');
  await shows('#live', 'Live ·');
  expect(problems).toEqual([]);

  renameSync(rig.path, `${rig.path}-away`);
  await shows('#warning', /The fleet cannot be read. What you see is \d+s old/).finally(() =>
    renameSync(`${rig.path}-away`, rig.path),
  );
  await shows('#live', 'Live ·');
  await close();
  await shows('#warning', 'does not answer');
});

test('1,000 clusters by 1,000 resources: little is sent, and only what is in sight is drawn', async () => {
  const rig = await HubRig.create();
  const numbers = [...Array(1000).keys()];
  const names = numbers.map((index) => `edge-${index}`);
  const source = [
    names.map((name, index) => cluster(name, { region: `r${index % 4}` })),
    policy('all'),
    numbers.map((index) => configMap(`map-${index}`)),
  ];
  const paper = new InMemoryFleet();
  await paper.commit(source);
  paper.report('edge-0');
  reportLike(paper, 'edge-0', names);
  paper.report('edge-777', { about: (_, key) => (key.endsWith('map-555') ? { health: 'Unhealthy' } : {}) });
  await publish(rig, paper, source);
  const { url } = await serve(rig, { intervalMs: 60_000 });
  const { page, problems, shows } = await open(url);

  await shows('.corner', '1,000 resources × 1,000 clusters');
  expect((await (await fetch(`${url}api/fleet`)).text()).length).toBeLessThan(400_000);
  expect(await page.locator('.cell').count()).toBeLessThan(1000);
  expect(await page.locator('.cell').first().getAttribute('title')).toMatch(/^map-555 on edge-777: Unhealthy/);
  await page.locator('#grid').evaluate((grid) => grid.scrollTo(1e6, 1e6));
  await page.locator('.cell[title^="map-999 on edge-999: Healthy"]').click();
  await page.selectOption('#by', 'region');
  await shows('.row', 'map-555');
  expect(await page.locator('.row').first().locator('.cell').allTextContents()).toEqual([
    '! 1',
    '✓ 250',
    '✓ 250',
    '✓ 250',
  ]);
  expect(problems).toEqual([]);
});

test('the server only reads, and only under its own names', async () => {
  const { url } = await serve(await HubRig.create(), { allowHost: ['fleet.example.com'] });
  const send = (options) =>
    new Promise((resolve, reject) =>
      request(url, options, (response) => resolve(response.resume()))
        .on('error', reject)
        .end(),
    );
  const statusOf = async (options) => (await send(options)).statusCode;
  expect((await send({})).headers['content-security-policy']).toContain("default-src 'none'");
  for (const host of ['localhost:1', '[::1]:1', 'Fleet.example.com'])
    expect(await statusOf({ headers: { host } })).toBe(200);
  for (const host of ['other.example.com', 'localhost.example.com', '127.0.0.1.example.com'])
    expect(await statusOf({ headers: { host } })).toBe(403);
  expect(await statusOf({ method: 'POST' })).toBe(405);
  expect(await statusOf({ path: '/../../package.json' })).toBe(404);
  await (await open(url)).shows('#warning', 'has no ledger yet');
});
