// The files in gateway-1/ are what the first hub with a gateway, and its agent, wrote while a cluster with a running Job
// moved to a state repository. Fleets hold such state, so never regenerate or edit them.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { StateBranchReader } from '../../src/fleet/state-branch-reader.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { findEntry, writeFiles } from '../../src/git/trees.js';
import { readLedger, writeLedger } from '../../src/state/ledger-branch.js';
import { projectLedger } from '../../src/state/projection.js';
import { StateTreeWriter } from '../../src/state/state-branch.js';
import { readReport, writeReportTree } from '../../src/state/status-branch.js';
import { distrust } from '../../src/state/trust.js';
import { readWorkCommit } from '../../src/state/work-branch.js';

const HUB = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILgE0D1jn9XgdMt+j2uA5ajCeUbM49evrgKQ2MGHXtid';
const AGENT = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIB+R0G28GERW0/jSfelDJIDMbk9nVIJv+fHmkd6uCoJG';
const [GATEWAY, STATE] = ['https://gateway.example.com', 'https://git.example.com/state.git'];

const store = new ObjectStore();
const treeOf = (commit) => store.readCommit(commit).tree;
const distrustOf = (commit, key) => distrust(store.read(commit).data, [key]);

/** A fixture is a commit's own text, and then each of its files under a `==> path <==` line. */
function open(name) {
  const fixture = readFileSync(new URL(`gateway-1/${name}.txt`, import.meta.url), 'utf8');
  const [text, ...parts] = fixture.split(/^==> (.+) <==\n/m);
  const files = parts.flatMap((path, index) => (index % 2 === 0 ? [[path, store.writeBlob(parts[index + 1])]] : []));
  writeFiles(store, new Map(files));
  return store.write('commit', text);
}

const openBranch = () => new StateBranchReader(store, { hub: () => [HUB] }).read(open('state'), new Map());

test.each([
  ['ledger', { stateRepo: 'gateway', gatewayUrl: GATEWAY, move: { to: STATE, url: STATE, sequence: 4 } }],
  ['ledger-moved', { stateRepo: STATE, movedFrom: { repo: 'gateway', sequence: 6 } }],
])('%s.txt opens whole, and is written again as the same tree', (name, member) => {
  const commit = open(name);
  const ledger = readLedger(store, commit);
  expect([distrustOf(commit, HUB), ledger.members.get('a')]).toMatchObject([undefined, member]);
  expect(treeOf(writeLedger(store, ledger, { previous: undefined, now: 0 }))).toBe(treeOf(commit));
});

test('the state branch opens whole, and is written again as the same tree', () => {
  const { commit, stamp, clusters } = openBranch();
  const time = Date.parse('2027-01-01T06:46:15.702Z');
  expect(stamp).toEqual({
    serial: time,
    time,
    watchedAt: time,
    ledgerCommit: open('ledger'),
    gateway: '6e579e2416c176f6be3c',
    recentPushes: [22750, 22499, 21999, 21899, 20999, 7747, 5747, 2746],
    bytes: 18444,
  });
  expect(new StateTreeWriter().write(store, clusters)).toBe(treeOf(commit));
});

test("it gives back the work commits with their signatures, and the newest is the ledger's", () => {
  const { work, earlier } = openBranch().clusters.get('a');
  expect([distrustOf(work, HUB), earlier]).toEqual([undefined, store.readCommit(work).parents]);
  expect(readWorkCommit(store, earlier[0]).settings).toMatchObject({ gateway: GATEWAY, moveTo: STATE });
  const projected = projectLedger(store, readLedger(store, open('ledger'))).get('a');
  const contentsOf = (tree) => ({
    settings: JSON.parse(store.readBlob(findEntry(store, tree, 'settings.json').oid).toString()),
    others: store.readTree(tree).filter(({ name }) => name !== 'settings.json'),
  });
  // The fixture's settings lack the optional `agentKeys`, which the hub adds.
  const { settings, others } = contentsOf(treeOf(work));
  expect(contentsOf(projected)).toEqual({ settings: { ...settings, agentKeys: [AGENT] }, others });
});

test("it gives back the report with its signature, and the Job's claim", () => {
  const { status } = openBranch().clusters.get('a');
  const report = readReport(store, status);
  expect([distrustOf(status, AGENT), report.move.url]).toEqual([undefined, STATE]);
  expect(report.works.get('batch/Job/default/first').share.id).toBe('ff2d5a419a11d4f9304a-0');
  expect(writeReportTree(store, report)).toBe(treeOf(status));
});
