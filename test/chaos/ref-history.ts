// The history of gitmada's branches, read from the log of the hook in git-host.ts and with the git command.
import { createHash } from 'node:crypto';
import { ensure } from '../../src/base/collections.js';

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

const trailerOf = (text, name) => new RegExp(`^Gitmada-${name}: (.*)$`, 'm').exec(text)?.[1];
const idOfCommit = (text) =>
  createHash('sha1')
    .update(`commit ${Buffer.byteLength(text)}\0${text}`)
    .digest('hex');

/**
 * A cluster that moves has branches in two places for a time. Removing one is no removal while the other is there, and
 * the place that it has left may lag.
 */
function withoutMoves(updates) {
  const places = new Map();
  return updates.filter(({ ref, to, onGateway = false }) => {
    const here = ensure(places, ref, () => new Set());
    if (to) here.add(onGateway);
    else here.delete(onGateway);
    return to !== undefined || here.size === 0;
  });
}

export class RefHistory {
  /** Promises by object id, since reads may overlap. */
  #contents = new Map();

  constructor(host) {
    this.host = host;
  }

  /**
   * Returns each update as `{at, ref, to, sequence}`. An update of a work branch also has `source`, `works` and
   * `withdrawn`, and one of a status branch `claims`. An update of `gitmada/state` has its `writer`, and is followed by one
   * for each work and status commit that it changed, with `onGateway`.
   */
  async read() {
    const listing = await this.host.git(['for-each-ref', '--format=%(refname) %(objectname)']);
    const tips = new Map(listing.split('\n').map((line) => line.split(' ')));
    const landed = landedUpdates(this.host.log(), tips);
    const ledgers = new Map();
    for (const { to } of landed.filter(({ ref, to }) => ref === 'ledger' && to))
      ledgers.set(to, trailerOf(await this.#text(to), 'Source'));

    const updates = [];
    let before = new Map();
    for (const update of landed) {
      const { at, ref, to } = update;
      updates.push({ ...update, ...(to && (await this.#cached(to, () => this.#contentOf(ref, to, to)))) });
      if (ref !== 'state') continue;
      const stored = await this.#cached(`files of ${to}`, () => this.#storedIn(to));
      for (const [branch, entry] of stored)
        if (before.get(branch)?.to !== entry.to) updates.push({ at, ref: branch, onGateway: true, ...entry });
      for (const branch of before.keys()) if (!stored.has(branch)) updates.push({ at, ref: branch, onGateway: true });
      before = stored;
    }
    // `source` is undefined if the ledger commit that a work commit names was never pushed.
    return withoutMoves(updates).map(({ ledger, ...update }) => ({ ...update, source: ledgers.get(ledger) }));
  }

  #cached(key, read) {
    return ensure(this.#contents, key, read);
  }

  /** The text of a commit, or of the file that stores one. */
  #text(id) {
    return this.#cached(`text of ${id}`, () => this.host.git(['cat-file', '-p', id]));
  }

  /** By branch, such as `work/a`, the commits that a commit of `gitmada/state` holds. */
  async #storedIn(commit) {
    const stored = new Map();
    const files = await this.host.git(['ls-tree', '-r', commit]);
    for (const [, blob, cluster, kind] of files.matchAll(/ (\w+)\tclusters\/([^/]+)\/(work|status)\.commit$/gm)) {
      const [ref, text] = [`${kind}/${cluster}`, await this.#text(blob)];
      const content = await this.#cached(blob, () => this.#contentOf(ref, blob, /^tree (\w+)/.exec(text)[1]));
      stored.set(ref, { to: idOfCommit(text), ...content });
    }
    return stored;
  }

  async #contentOf(ref, id, tree) {
    const git = (...args) => this.host.git(args);
    if (ref.startsWith('status/')) {
      const { accepted } = JSON.parse(await git('cat-file', 'blob', `${tree}:agent.json`));
      const shares = [...(await git('grep', '-h', '', tree)).matchAll(/\{[^{}]*"Claimed"[^{}]*\}/g)];
      return { sequence: accepted?.sequence, claims: shares.map(([share]) => JSON.parse(share).id) };
    }
    const text = await this.#text(id);
    if (ref === 'state') return { sequence: Number(trailerOf(text, 'Serial')), writer: trailerOf(text, 'Gateway') };
    const sequence = Number(trailerOf(text, 'Sequence'));
    if (ref === 'ledger') return { sequence, ledger: id };
    const lines = await git('grep', '-E', '^kind: Work$|gitmada.io/withdraw:|formatVersion', tree);
    const pathsWith = (mark) =>
      lines
        .split('\n')
        .filter((line) => line.includes(mark))
        .map((line) => line.split(':')[1])
        .join('\n');
    return {
      sequence,
      ledger: trailerOf(text, 'Ledger'),
      works: keysIn(pathsWith(':kind: Work')),
      withdrawn: keysIn(pathsWith('gitmada.io/withdraw:')),
    };
  }
}
