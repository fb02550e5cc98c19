// The history of gitmada's branches, read from the log of the hook in git-host.ts and with the git command.
const NONE = '0'.repeat(40);

/**
 * The ref updates that took effect, in order. If the server is killed just as a ref moves, the log has only `prepared`.
 * Such an update counts if the ref's next update started from it, or if it is the tip. Read `tips` before the log.
 */
export function landedUpdates(log, tips) {
  const lines = log
    .split('\n')
    .slice(0, -1)
    .map((line) => line.split(' '))
    .map(([state, at, from, to, ref]) => ({ state, at: Number(at), from, to, ref }))
    .filter(({ ref, from, to }) => ref.startsWith('refs/heads/gitmada/') && from !== to);
  const landed = new Set([...tips].map(([ref, tip]) => ref + tip));
  for (const { state, ref, from, to } of lines) {
    if (state === 'committed') landed.add(ref + to);
    if (state === 'prepared' && from !== NONE) landed.add(ref + from);
  }
  return lines
    .filter(({ state, ref, to }) => state === 'prepared' && landed.has(ref + to))
    .map(({ at, ref, to }) => ({ at, ref: ref.slice('refs/heads/gitmada/'.length), to: to === NONE ? undefined : to }));
}

/** Turns each path such as `works/default/Deployment.apps/web.yaml` into a key such as `Deployment/web`. */
const keysIn = (paths) =>
  [...paths.matchAll(/works\/[^/]+\/(\w+)[^/]*\/(.+)\.yaml$/gm)].map(([, kind, name]) => `${kind}/${name}`);

export class RefHistory {
  #contents = new Map();

  constructor(host) {
    this.host = host;
  }

  /**
   * Returns each update as `{at, ref, to, sequence}`. An update of a work branch also has `source`, `works` and
   * `withdrawn`.
   */
  async read() {
    const listing = await this.host.git(['for-each-ref', '--format=%(refname) %(objectname)']);
    const tips = new Map(listing.split('\n').map((line) => line.split(' ')));
    const updates = landedUpdates(this.host.log(), tips);
    for (const { ref, to } of updates) {
      if (to && !this.#contents.has(to)) this.#contents.set(to, await this.#contentOf(ref, to));
    }
    return updates.map((update) => ({ ...update, ...this.#contents.get(update.to) }));
  }

  async #contentOf(ref, commit) {
    const git = (...args) => this.host.git(args);
    if (ref.startsWith('status/'))
      return { sequence: JSON.parse(await git('cat-file', 'blob', `${commit}:agent.json`)).accepted?.sequence };
    const text = await git('cat-file', 'commit', commit);
    const trailer = (name) => new RegExp(`^Gitmada-${name}: (.*)$`, 'm').exec(text)?.[1];
    const sequence = Number(trailer('Sequence'));
    if (ref === 'ledger') return { sequence, source: trailer('Source') };
    const lines = await git('grep', '-E', '^kind: Work$|gitmada.io/withdraw:|formatVersion', commit);
    const pathsWith = (mark) =>
      lines
        .split('\n')
        .filter((line) => line.includes(mark))
        .map((line) => line.split(':')[1])
        .join('\n');
    return {
      sequence,
      // Undefined if the ledger commit that this work commit names was never pushed.
      source: this.#contents.get(trailer('Ledger'))?.source,
      works: keysIn(pathsWith(':kind: Work')),
      withdrawn: keysIn(pathsWith('gitmada.io/withdraw:')),
    };
  }
}
