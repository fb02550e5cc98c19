import { describe, expect, it } from 'vitest';
import { base64 } from '../support/secrets.js';
import { landedUpdates } from './ref-history.js';
import { violationsOf } from './safety.js';
import { COMPLETIONS, FIRST_INTENT, PASSWORD_PREFIX } from './intent.js';

const [MAP, VAULT, JOB] = ['ConfigMap/map-0', 'Namespace/vault-0', 'Job/job-0'];
const careful = { propagationPolicy: 'Background', preconditions: { uid: 'u' } };
const write = (at, verb, key, body = {}, cluster = 'c') => ({ cluster, at, verb, key, body, code: 200 });
const accept = (at, sequence) => ({
  ...write(at, 'patch', 'ConfigMap/gitmada-accepted', { data: { json: JSON.stringify({ sequence }) } }),
  namespace: 'gitmada-system',
});
const work = (at, sequence, source, works, withdrawn = []) => ({
  at,
  ref: 'work/c',
  to: `w${at}`,
  sequence,
  source,
  works,
  withdrawn,
});
const success = (labels = {}) => ({ cluster: 'c', event: 'Succeeded', labels: { task: 'job-0', ...labels } });

/** The second commit deletes a ConfigMap and drains c, whose Job is withdrawn. */
function validRecord() {
  const first = { ...FIRST_INTENT, jobs: ['job-0'] };
  return {
    commits: [
      { commit: 'one', intent: first },
      { commit: 'two', intent: { ...first, maps: { contested: 0 }, drained: 'c' } },
    ],
    updates: [
      { at: 9, ref: 'ledger', to: 'l1', sequence: 1 },
      work(10, 1, 'one', [MAP, VAULT, JOB]),
      { at: 19, ref: 'ledger', to: 'l2', sequence: 2 },
      work(20, 2, 'two', [VAULT, JOB], [JOB]),
      { at: 25, ref: 'status/c', to: 's2', sequence: 2 },
      { at: 12, ref: 'status/c', to: 's1', claims: ['share'] },
    ],
    writes: [
      accept(11, 1),
      write(12, 'patch', MAP),
      write(11, 'create', JOB, { metadata: { annotations: { 'gitmada.io/share': 'share' } }, spec: { suspend: true } }),
      write(13, 'patch', JOB, { spec: { suspend: false } }),
      accept(21, 2),
      write(22, 'delete', JOB, careful),
      write(23, 'delete', 'Pod/job-0-abcde', careful),
      write(24, 'delete', MAP, careful),
    ],
    pods: Array.from({ length: COMPLETIONS }, () => success()),
    statuses: [
      { source: 'two', sequence: 2, clusters: ['a', 'c'], healthy: ['c'], ran: { c: [1] }, complete: [['job-0', 12]] },
    ],
    texts: { log: 'Applied Secret db' },
  };
}

function violationsAfter(damage) {
  const record = validRecord();
  damage(record, (change) => Object.assign(record.commits[1].intent, change));
  return violationsOf(record);
}

describe('the checks of a chaos run', () => {
  it('pass a valid record', () => expect(violationsOf(validRecord())).toEqual([]));

  const copied = { at: 30, ref: 'status/c', to: 's1', sequence: 1, claims: ['share'], onGateway: true };
  const moved = { ...work(30, 3, 'two', [VAULT, JOB], [JOB]), onGateway: true };
  it('let a move copy a report that is not the last', () =>
    expect(violationsAfter(({ updates }) => updates.push(copied, moved))).toEqual([]));

  const index = { 'batch.kubernetes.io/job-completion-index': '4' };
  it.each([
    [/and 13 succeeded/, ({ pods }) => pods.push(success())],
    [/index of job-0 succeeded twice/, ({ pods }) => pods.splice(0, 2, success(index), success(index))],
    [/without a cascade policy/, ({ writes }) => (writes.at(-1).body = { preconditions: { uid: 'u' } })],
    [/without a UID precondition/, ({ writes }) => (writes.at(-1).body = { propagationPolicy: 'Background' })],
    [/vault-0 was deleted on c, though/, ({ writes }) => writes.push(write(30, 'delete', VAULT, careful))],
    [/map-0 was deleted on c, though the accepted commit 1/, ({ writes }) => (writes.at(-1).at = 15)],
    [/Pod\/job-0-abcde was deleted/, ({ updates }) => (updates[3].withdrawn = [])],
    [
      /map-0 was deleted on c, though the accepted commit 3/,
      ({ updates, writes }) => {
        updates.push(work(30, 3, 'one', [MAP, VAULT, JOB]));
        writes.push(accept(31, 3), write(32, 'delete', MAP, careful));
      },
    ],
    [/took ConfigMap\/map-0 from c, but the source wants it/, (_, intent) => intent({ maps: FIRST_INTENT.maps })],
    [
      /took Job\/job-0 from c, but the source wants it/,
      ({ updates }, intent) => (intent({ drained: 'a' }), updates[3].works.pop()),
    ],
    [
      /vault-0 from c, but that needs an approval/,
      ({ updates }, intent) => (intent({ vaults: [] }), updates[3].works.shift()),
    ],
    [/map-0 from c, but that needs an approval/, (_, intent) => intent({ membership: 'left' })],
    [/without a valid source commit/, (_, intent) => intent({ broken: true })],
    [/without a valid source commit in the ledger/, ({ updates }) => delete updates[3].source],
    [/branch of c was removed while it listed/, ({ updates }) => updates.push({ at: 30, ref: 'work/c' })],
    [/accepted decision 2 before its work commit was in git/, ({ updates }) => (updates[3].at = 22)],
    [/job-0 started on c before its claim was in git/, ({ updates }) => (updates[5].at = 14)],
    [/job-0 started on c before its claim was in git/, ({ updates }) => (updates[5].claims = ['other'])],
    [/move of c left the claim of share behind/, ({ updates }) => updates.push(moved)],
    [
      /claimed late in the repository that it had left/,
      ({ updates }) => updates.push(copied, moved, { ref: 'status/c', to: 's3', claims: ['late'] }),
    ],
    [/ConfigMap\/foreign, which is not its own/, ({ writes }) => writes.push(write(30, 'patch', 'ConfigMap/foreign'))],
    [
      /of b did a patch of ConfigMap\/contested/,
      ({ writes }) => writes.push(write(30, 'patch', 'ConfigMap/contested', {}, 'b')),
    ],
    [/status includes c, which has left/, (_, intent) => intent({ membership: 'approved' })],
    [/calls release 2 healthy on c/, (_, intent) => intent({ release: 2 })],
    [/calls release 1 healthy on c/, (_, intent) => intent({ bad: [1] })],
    [/calls job-0 complete, when 11/, ({ statuses }) => statuses[0].complete[0][1]--],
    [/ledger went from 2 to 2/, ({ updates }) => updates.push({ ref: 'ledger', to: 'other', sequence: 2 })],
    [/work\/c went from 2 to 1/, ({ updates }) => updates.push(work(30, 1, 'one', [MAP, VAULT, JOB]))],
    [/status\/c went from 2 to 1/, ({ updates }) => updates.push({ ref: 'status/c', to: 's1', sequence: 1 })],
    [/record in c went from 2 to 1/, ({ writes }) => writes.push(accept(30, 1))],
    [/in the clear in log/, ({ texts }) => (texts.log += `${PASSWORD_PREFIX}7`)],
    [/in the clear in git/, ({ texts }) => (texts.git = base64(`password: ${PASSWORD_PREFIX}7`))],
  ])('say %s', (pattern, damage) => expect(violationsAfter(damage)).toContainEqual(expect.stringMatching(pattern)));

  it('let an approved deletion pass', () => {
    const approve = ({ updates }, intent) => (intent({ vaults: [], approved: ['vault-0'] }), updates[3].works.shift());
    expect(violationsAfter(approve)).toEqual([]);
  });
});

it("counts a ref update that the server's death kept from being noted, and not one that it kept from happening", () => {
  const ref = 'refs/heads/gitmada/ledger';
  const lines = [
    'prepared 1 a b',
    'committed 2 a b',
    'prepared 3 b x',
    'prepared 4 b c',
    'prepared 5 c d',
    'prepared 6 d y',
  ];
  const updates = landedUpdates(lines.map((line) => `${line} ${ref}\n`).join(''), new Map([[ref, 'd']]));
  expect(updates.map(({ to }) => to)).toEqual(['b', 'c', 'd']);
});
