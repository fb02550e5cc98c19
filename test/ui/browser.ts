import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { FleetFeed } from '../../src/ui/feed.js';
import { serveDashboard } from '../../src/ui/server.js';
import { watcherOf } from '../status/status-rig.js';
import { tool } from '../support/tools.js';

const OFFLINE = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'].map((name) => `--disable-${name}`);
const DESKTOP = { width: 1400, height: 800 };
export const PHONE = { width: 390, height: 800 };

/** Serves a repository's dashboard. It reads the repository once, and again whenever the test calls `feed.poll`. */
export async function serve(rig, { intervalMs = 5000, watcher = watcherOf(rig), ...options } = {}) {
  const feed = new FleetFeed(watcher, intervalMs, new AbortController().signal);
  await feed.poll();
  const dashboard = await serveDashboard(feed, { address: '127.0.0.1', port: 0, ...options });
  let closed;
  const close = () => (closed ??= dashboard.close());
  onTestFinished(close);
  return { url: dashboard.url, feed, close };
}

/**
 * Starts one Chromium for a test file, and returns a function that opens a page. A test fails if its page throws or
 * loads anything from elsewhere.
 */
export function useBrowser() {
  let browser, shared, origin;
  let problems = [];
  async function newPage() {
    const page = await browser.newPage();
    page.setDefaultTimeout(60_000);
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('console', (message) => {
      // A page goes on polling a server that its test has closed, whose port another test may have taken since.
      const isLate = message.text().includes('net::ERR_') || !page.url().startsWith(origin);
      if (message.type() === 'error' && !isLate) problems.push(message.text());
    });
    page.on('request', (each) => new URL(each.url()).hostname !== '127.0.0.1' && problems.push(each.url()));
    return page;
  }
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: await tool('chromium'), args: [...OFFLINE, '--no-first-run'] });
    // Each new page would start a process.
    shared = await newPage();
  });
  afterAll(() => browser?.close());

  return async function open(url, { viewport = DESKTOP, hasOwnClock = false } = {}) {
    const page = hasOwnClock ? await newPage() : shared;
    [problems, origin] = [[], `${new URL(url).origin}/`];
    onTestFinished(async () => {
      if (hasOwnClock) await page.close();
      expect(problems).toEqual([]);
    });
    await page.setViewportSize(viewport);
    if (hasOwnClock) await page.clock.install();
    await page.goto(url);
    const texts = (selector) => page.locator(selector).allTextContents();
    /** Waits until a value read from the page is as expected. */
    const eventually = (read) => expect.poll(read, { timeout: 60_000, interval: 100 });
    const shows = (selector, text) => eventually(async () => (await texts(selector)).join('\n')).toMatch(text);
    return { page, texts, eventually, shows };
  };
}
