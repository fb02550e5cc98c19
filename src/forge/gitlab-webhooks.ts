import { parseLocation } from '../git/location.js';
import type { Remote } from '../git/remote.js';
import { WORK_REFS } from '../state/refs.js';

/**
 * GitLab's default `push_event_hooks_limit`. A push that updates more branches than this triggers no webhook at all.
 */
const MOST_BRANCHES_WITH_WEBHOOKS = 3;

/**
 * Wraps a remote so that the last work branch of a large push is pushed separately. GitLab then sends one webhook,
 * which wakes every agent. Pushing three branches at a time would trigger a webhook for each, but take 334 pushes for
 * 1,000 clusters.
 */
export function withGitLabWebhooks(remote: Remote): Remote {
  const { url, open, chartAccess } = remote;
  return {
    url,
    chartAccess,
    open: open && ((other) => (hostOf(other) === hostOf(url) ? withGitLabWebhooks(open(other)) : open(other))),
    listRefs: (names, signal) => remote.listRefs(names, signal),
    fetch: (store, request, signal) => remote.fetch(store, request, signal),
    async push(store, request, signal) {
      const branches = request.updates.filter(({ ref }) => ref.startsWith('refs/heads/'));
      const last = branches.findLast(({ ref }) => ref.startsWith(WORK_REFS));
      if (request.atomic || !last || branches.length <= MOST_BRANCHES_WITH_WEBHOOKS)
        return remote.push(store, request, signal);
      const results = await remote.push(
        store,
        { ...request, updates: request.updates.filter((each) => each !== last) },
        signal,
      );
      const outcomes = [...results.values()];
      // If the host refused every ref of the first push, skip the second push and report its ref as refused too. The
      // hub detects that a push exceeds the host's limits only when all of its refs are refused.
      if (outcomes[0] && outcomes.every(({ ok }) => !ok)) return results.set(last.ref, outcomes[0]);
      await request.beforeNextPush?.();
      return new Map([...results, ...(await remote.push(store, { ...request, updates: [last] }, signal))]);
    },
  };
}

function hostOf(url: string): string | undefined {
  const location = parseLocation(url);
  if (location.kind === 'http') return new URL(location.url).hostname;
  return location.kind === 'ssh' ? location.host : undefined;
}
