import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { renameSync } from 'node:fs';
import { request } from 'node:http';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { HubRig } from '../hub/rig.js';
import { memoryRig, publish, reportLike } from '../status/status-rig.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { cluster, configMap, deployment, divided, policy } from '../support/manifests.js';
import { PHONE, serve, useBrowser } from '../ui/browser.js';
import * as fleets from '../ui/fleets.js';

const { CRASH, MARKUP, SERVICES, SHOP_CLUSTERS, WrittenFleet } = fleets;
const open = useBrowser();
const openFleet = async ({ rig }, query = '', options: any = {}) => {
  const served = await serve(rig, { intervalMs: options.intervalMs });
  return { ...served, ...(await open(served.url + query, options)) };
};
/** For a fleet that the test changes, so that the page asks often. */
const CHANGING = { intervalMs: 250 };
const cell = (name, on) => `.cell[title^="${name} on ${on}:"]`;

describe('a fleet in trouble', () => {
  let shop;
  beforeAll(async () => {
    shop = await fleets.troubledShop();
  });

  test('an unhealthy cell and a failed Job give their counts and their cause', async () => {
    const { page, shows, texts } = await openFleet(shop);
    await shows(cell('checkout', 'berlin'), '▼ 0/3');
    await shows(cell('checkout', 'paris'), '↻ 3/3');
    await shows(cell('search', 'austin'), '◐ 2/2');
    expect(await page.getAttribute(cell('metrics', 'paris'), 'title')).toContain('No status');
    expect(await texts('.region')).toEqual(['europe', 'america', 'europe']);

    await page.click(cell('checkout', 'berlin'));
    await shows('#details .line', new RegExp(`Outage 0/3 ready.*CrashLoopBackOff No pod is ready: ${CRASH}`));
    await page.click(cell('checkout', 'paris'));
    await shows('#details .line', /Update stuck 3\/3 ready.*the old pods still serve/);
    await page.click(cell('migrate', 'austin'));
    await shows('#details .line', /Failed 1\/2 completions.*backoff limit/);
    expect(await texts('#details tfoot tr > *')).toEqual(['Whole fleet', 'Failed', '5/6', '0', '4']);
  });

  test('a Deployment that was scaled to 0 in one cluster shows 0 there', async () => {
    const { page, shows } = await openFleet(shop);
    await shows(cell('mailer', 'paris'), '✓ 0/0');
    await shows(cell('mailer', 'berlin'), '✓ 2/2');
    await page.click(cell('mailer', 'paris'));
    await shows('#details .line', '0/0 ready (2 assigned)');
    await page.setViewportSize({ width: 320, height: 600 });
    await shows(cell('mailer', 'paris'), /^0$/);
  });

  test('history has one entry for each real change, and Back and Forward restore it', async () => {
    const { page, url, shows, eventually } = await openFleet(shop);
    const entries = () => page.evaluate(() => history.length);
    // The browser keeps only 50 entries, and other tests have used the page.
    await (await page.context().newCDPSession(page)).send('Page.resetNavigationHistory');
    const start = await entries();
    await page.click(cell('search', 'paris'));
    await page.click(cell('search', 'paris'));
    for (let times = 0; times < 5; times++) await page.keyboard.press('Escape');
    expect(await entries()).toBe(start + 2);
    await page.selectOption('#by', 'region');
    await page.locator('#q').pressSequentially('mail');
    expect(await entries()).toBe(start + 4);

    await page.goBack();
    await shows('.title', 'europe\namerica');
    expect(await page.inputValue('#q')).toBe('');
    await page.goBack();
    await eventually(() => page.inputValue('#by')).toBe('');
    expect(page.url()).toBe(url);
    await page.goBack();
    await shows('#details h2', 'shop/search');
    for (let times = 0; times < 3; times++) await page.goForward();
    await page.reload();
    await shows('.corner', '1 resource × 3 clusters');
    expect(await page.inputValue('#q')).toBe('mail');
  });

  test('search takes commas, regions and KIND/NAME, and says when nothing matches', async () => {
    const { page, texts, shows } = await openFleet(shop);
    await shows('.corner', '7 resources');
    await page.fill('#q', 'prices, search');
    expect(await texts('.name')).toEqual(['shop/search', 'shop/prices']);
    await page.fill('#q', 'europe');
    expect(await texts('.title')).toEqual(['berlin', 'paris']);
    await page.fill('#q', 'deployment/mailer');
    expect(await texts('.name')).toEqual(['shop/mailer']);
    await page.fill('#clusters', 'paris, austin');
    expect(await texts('.title')).toEqual(['austin', 'paris']);
    await page.fill('#q', 'nonesuch');
    await shows('#empty', 'Nothing matches "nonesuch" with "paris, austin".');
    await page.getByRole('link', { name: 'Clear the filters' }).click();
    await page.click('.chip.Failed');
    expect(await texts('.title, .name')).toEqual(['austin', 'shop/migrate']);
  });

  test('a bad parameter in the URL gets a clear message', async () => {
    const { page, shows } = await openFleet(shop, '?resource=garbage&state=Borken&colour=red');
    await shows('#details', 'The fleet has no resource "garbage".');
    await shows('#link-problems', /"colour" is ignored.*state=Borken is ignored/);
    expect(await page.innerText('body')).not.toContain('undefined');
    await page.getByRole('link', { name: 'Correct the link' }).click();
    expect(await page.innerText('#link-problems')).toBe('');
  });

  test('the focus survives a redraw, and returns to the link that opened a panel', async () => {
    const fleet = await fleets.troubledShop();
    const { page, feed, shows } = await openFleet(fleet, '', CHANGING);
    const focused = () => page.evaluate(() => document.activeElement.textContent);
    await page.locator('#overview a', { hasText: 'Deployment shop/search' }).first().focus();
    fleet.report('paris', { prices: { applied: false, message: 'Denied' }, checkout: fleets.crashing(3, 3) });
    await fleet.publish();
    await feed.poll();
    await shows('#overview', 'Denied');
    expect(await focused()).toBe('Deployment shop/search');
    await page.keyboard.press('Enter');
    expect(await page.evaluate(() => document.activeElement.id)).toBe('details');
    await page.keyboard.press('Escape');
    expect(await focused()).toBe('Deployment shop/search');
  });
});

describe('300 clusters with long names', () => {
  let stores;
  beforeAll(async () => {
    stores = await fleets.manyStores();
  });

  test('on a phone, names differ and the details come into view', async () => {
    const { page, texts, shows } = await openFleet(stores, '', { viewport: PHONE });
    await page.fill('#q', 'payments');
    await shows('.corner', '6 resources');
    expect(new Set(await texts('.name')).size).toBe(SERVICES.length);
    const titles = await texts('.title');
    expect(titles.map((title) => /\d+$/.exec(title)?.[0])).toEqual(titles.map((_, index) => String(index + 1)));
    const cutOff = (all) =>
      all.filter((each) => each.scrollWidth > each.clientWidth + 1 || each.scrollHeight > each.clientHeight + 1).length;
    expect(await page.locator('.name, .title').evaluateAll(cutOff)).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.width);

    await page.locator('.cell.Outage').first().click();
    await shows('#details', CRASH);
    const { y, height } = await page.getByRole('dialog').locator('.line').first().boundingBox();
    expect([y > 0, y + height < PHONE.height]).toEqual([true, true]);
    await page.getByRole('button', { name: 'Close' }).click();
    expect(await page.evaluate(() => document.activeElement.id)).toBe('grid');
  });

  test('with the keyboard alone, Enter opens the first result and the arrows move between cells', async () => {
    const { page, shows } = await openFleet(stores);
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    const cursor = () =>
      page.evaluate(() => document.getElementById(document.activeElement.getAttribute('aria-activedescendant')).title);
    await shows('.corner', '300 clusters');
    await press('/');
    await page.keyboard.insertText('worker');
    await press('Enter');
    await shows('#details h2', SERVICES[3]);
    await press('ArrowRight', 'ArrowRight', 'ArrowDown');
    expect(await cursor()).toMatch(`${SERVICES[2]} on retail-store-production-cluster-2: Healthy`);
    await press('End', 'ArrowUp', 'Enter');
    await shows('#details-title', 'on retail-store-production-cluster-300');
    await press('Tab', 'Escape');
    expect(await cursor()).toMatch(`${SERVICES[3]} on retail-store-production-cluster-300`);
  });

  test('the cursor stays on its cell when a change reorders the grid', async () => {
    const fleet = await fleets.manyStores();
    const { page, feed, shows } = await openFleet(fleet, '', CHANGING);
    await shows('.corner', '300 clusters');
    await page.locator('#q').press('ArrowDown');
    fleet.reportAlike(fleets.STORES.slice(0, 60));
    await fleet.publish();
    await feed.poll();
    await shows('.chip.Unhealthy', '60');
    expect(await page.getAttribute('#grid:focus .cursor', 'title')).toMatch(
      `${SERVICES[3]} on ${fleets.STORES[0]}: Healthy`,
    );
  });

  test('one cause on 120 clusters is one line, and lists expand, also inside a message', async () => {
    const { page, shows, texts, eventually } = await openFleet(stores);
    const lines = '#overview .sections .line:has(.Outage)';
    await shows(lines, CRASH);
    expect(await texts(lines)).toHaveLength(1);
    await page.locator(lines).getByRole('button', { name: 'and 119 more' }).press('Enter');
    await eventually(() => page.locator(`${lines} a`).count()).toBe(121);
    expect(await page.evaluate(() => document.activeElement.textContent)).toMatch(/^retail-store/);
    await shows(
      '#overview .line:has(.Held) p',
      /each of retail-store-production-cluster-1 and 299 more does not match/,
    );
    await page.getByRole('button', { name: 'and 299 more' }).press('Enter');
    await eventually(() => page.locator('#overview .line:has(.Held) p a').count()).toBe(300);
  });
});

test('a resource that a misspelt selector misses has a row and a notice', async () => {
  const { shows, texts } = await openFleet(await fleets.misspeltSelector());
  await shows('#overview .line', /Not placed Deployment default\/checkout.*default\/web.*asks for the name chekout/);
  await shows('.row', /default\/checkout.*Not placed: No policy selects/);
  expect((await texts('#overview')).join()).not.toContain('Nothing needs attention');
  expect(await texts('#headline .Healthy')).toEqual([]);
});

test('a removed Namespace says how to approve the deletion, and how to undo it', async () => {
  const { page, shows } = await openFleet(await fleets.removedNamespace());
  const steps = /gitmada approve --only namespace\/shop.*To undo, put the resource back/;
  await shows('#overview .steps', steps);
  await page.click(cell('shop', 'paris'));
  await shows('#details .steps', steps);
});

test('a removed Cluster shows what the approval would delete and keep', async () => {
  const { page, shows, texts } = await openFleet(await fleets.removedCluster());
  await shows('#overview', '2 objects to delete, and 2 to keep');
  await page.locator('.head', { hasText: 'austin' }).click();
  await shows('#details', 'gitmada unjoin austin --keep-workloads');
  const listed = (title) => page.locator('#details section', { hasText: title }).locator('a').allTextContents();
  expect(await listed('would delete 2 objects')).toEqual(['Namespace shop', 'Deployment shop/web']);
  expect(await listed('would keep 2 objects')).toEqual(['ConfigMap vault/ledger', 'Namespace vault']);
  expect(await page.getAttribute(cell('web', 'austin'), 'title')).toContain('An approval would delete');
  expect(await texts('.cell.absent')).toEqual([]);
});

test('ages grow when every agent has stopped, and also while the server hangs', async () => {
  const fleet = await fleets.misspeltSelector();
  const { page, feed, shows } = await openFleet(fleet, '?cluster=paris', { ...CHANGING, hasOwnClock: true });
  await shows('#details tr', /Reported\ds ago\nRegioneurope/);
  fleet.rig.time += 180_000;
  await feed.poll();
  await shows('#details tr', 'Reported3m ago');
  await shows('.head', '3m ago');

  await new Promise((hangs) => void page.route('**/api/feed', hangs));
  await page.clock.fastForward('10:00');
  await shows('#details tr', 'Reported13m ago');
  await shows('#live', 'Not live');
});

test('clusters that never reported get no green verdict', async () => {
  const { shows, texts } = await openFleet(await (await WrittenFleet.of(SHOP_CLUSTERS)).publish());
  await shows('#counts', '3 silent');
  expect((await texts('#headline')).join()).not.toMatch(/✓|is healthy|is live/);
  expect(await texts('.Healthy')).toEqual([]);
});

test('a Rollout shows its stages, their clusters, the soak and the next step', async () => {
  const { page, shows, texts } = await openFleet(await fleets.stagedRelease());
  await page.getByRole('link', { name: 'release · canary (1 of 3)' }).click();
  await shows('#details', 'Next: stage europe starts when the soak ends');
  expect((await texts('#details section')).slice(1, 4)).toEqual([
    expect.stringMatching(/^Stage 1: canary.*Soaking 1 of 1 cluster reached.*Soak 60m.*in (59|60)m.*Healthy berlin/),
    expect.stringMatching(/^Stage 2: europe.*Queued 0 of 1 cluster reached.*Soak 30m.*Not updated yet on paris/),
    expect.stringMatching(/^Stage 3: the rest.*Queued.*No soak.*Not updated yet on austin/),
  ]);
});

test('a misspelt --branch gets a clear message in the terminal and on the page', async () => {
  const rig = await HubRig.published({ usesGit: 'whenNeeded' });
  const ui = spawn(process.execPath, ['dist/cli/main.js', 'ui', '--repo', rig.path, '--branch', 'mian', '--port', '0']);
  const exited = once(ui, 'exit');
  onTestFinished(() => (ui.kill(), exited));
  const [[url], [warning]] = await Promise.all([once(ui.stdout, 'data'), once(ui.stderr, 'data')]);
  const message = /The repository has no branch "mian".* Did you mean "main"\?/;
  expect(String(warning)).toMatch(message);
  const { shows, texts } = await open(String(url).trim());
  await shows('#warning', message);
  expect(await texts('#headline .Healthy')).toEqual([]);
});

test('text from manifests and clusters stays text, changes arrive, and lost contact shows', async () => {
  const fleet = Object.assign(new WrittenFleet(), { rig: await HubRig.create() });
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', metadata: { name: '<img src=x>' } };
  for (const replicas of [2, 6]) {
    await fleet.commit(
      cluster('a'),
      cluster('b'),
      policy('all', undefined, divided()),
      role,
      deployment('web', replicas),
    );
    fleet.report('a');
    fleet.report('b', { web: { applied: false, reason: 'ApplyFailed', message: `${MARKUP}\u202e!` } });
    await fleet.publish();
  }
  const { page, feed, close, shows } = await openFleet(fleet, '', CHANGING);
  await shows('#headline', 'is failing');
  await shows('#overview', `${MARKUP} !`);
  await page.click('.cell.Failed');
  await shows('#details', MARKUP);
  await shows('#details', 'PropagationPolicy default/all');
  await shows('#details .decisions', 'Scaled 1→3 on a, b');
  await page.locator('.label', { hasText: '<img' }).click();
  await shows('#details h2', '<img src=x>');
  expect(await page.locator('main img, aside img, a:not([href^="?"], [href="/"])').count()).toBe(0);

  fleet.report('b');
  await fleet.publish();
  await feed.poll();
  await shows(cell('web', 'b'), '✓ 3/3');
  // The page may still be asking for the last decisions, which must not fail while the repository is away.
  await feed.decisions(undefined, new Set());
  const { path } = fleet.rig;
  renameSync(path, `${path}-away`);
  await feed.poll().finally(() => renameSync(`${path}-away`, path));
  await shows('#warning', /The fleet cannot be read. What you see is \d+s old/);
  await feed.poll();
  await shows('#live', 'Live ·');
  await close();
  await shows('#warning', 'does not answer');
});

test('1,000 clusters by 1,000 resources: little is sent, and only what is in sight is drawn', async () => {
  const rig = memoryRig();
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
  const { page, url, shows } = await openFleet({ rig });

  await shows('.corner', '1,000 resources × 1,000 clusters');
  expect((await (await fetch(`${url}api/fleet`)).text()).length).toBeLessThan(250_000);
  expect(await page.locator('.cell').count()).toBeLessThan(1000);
  expect(await page.locator('.cell').first().getAttribute('title')).toMatch(/^map-555 on edge-777: Unhealthy/);
  await page.locator('#grid').evaluate((grid) => grid.scrollTo(1e6, 1e6));
  await page.click(cell('map-999', 'edge-999'), { trial: true });
  await page.selectOption('#by', 'region');
  await shows('.row', 'map-555');
  const cells = await page.locator('.row').first().locator('.cell').allTextContents();
  expect(await page.locator('.head').first().innerText()).toMatch(/^r1\s+250 clusters\s+! Unhealthy$/);
  expect(cells).toEqual(['! 1', '✓ 250', '✓ 250', '✓ 250']);
});

test('the server only reads, and only under its own names', async () => {
  const { url } = await serve(memoryRig(), { allowHost: ['fleet.example.com'] });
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
