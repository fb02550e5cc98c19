// Invariants that must hold at all times. Each check reads the record that `Recorder` made, and yields its violations.
import { groupBy } from '../../src/base/collections.js';
import { formsOf } from '../support/secrets.js';
import {
  COMPLETIONS,
  CONTESTED,
  LEAVING_CLUSTER,
  MEMBERS,
  PASSWORD_PREFIX,
  isGuarded,
  membersOf,
  targetOf,
  taskOf,
} from './intent.js';

const isOwnRecord = ({ key, namespace }) => namespace === 'gitmada-system' || key === 'Namespace/gitmada-system';
const isEvent = ({ key }) => key.startsWith('Event/');
const intentAt = ({ commits }, source) => commits.find(({ commit }) => commit === source)?.intent;
const workCommits = ({ updates }, cluster) => updates.filter(({ ref, to }) => ref === `work/${cluster}` && to);

/** The sequences that an agent recorded in its cluster, as the API server saw them. */
const acceptances = ({ writes }, cluster) =>
  writes
    .filter((write) => write.cluster === cluster && write.key === 'ConfigMap/gitmada-accepted' && write.code < 300)
    .map(({ at, body }) => ({ at, sequence: JSON.parse(body.data.json).sequence }));

export const successesOf = ({ pods }) =>
  groupBy(
    pods.filter(({ event, labels }) => event === 'Succeeded' && labels.task?.startsWith('job-')),
    ({ labels }) => labels.task,
  );

function* noCompletionTwice(record) {
  for (const [task, pods] of successesOf(record)) {
    const where = [...groupBy(pods, ({ cluster, labels }) => `${labels['job-name']} on ${cluster}`)];
    const tally = where.map(([share, { length }]) => `${length} in ${share}`).join(', ');
    if (pods.length > COMPLETIONS)
      yield `${task} asks for ${COMPLETIONS} completions, and ${pods.length} succeeded: ${tally}`;
    const indexes = pods.flatMap(({ labels }) => labels['batch.kubernetes.io/job-completion-index'] ?? []);
    if (new Set(indexes).size < indexes.length) yield `An index of ${task} succeeded twice: ${tally}`;
  }
}

/**
 * Checks the agent. Every DELETE has a cascade policy and a UID precondition, and its object was removed or withdrawn
 * by a published work commit that is no older than the one that the agent had accepted.
 */
function* deletesAreOrdered(record) {
  for (const write of record.writes) {
    const { cluster, at, verb, key, body } = write;
    if (!verb.startsWith('delete') || isOwnRecord(write)) continue;
    if (!body?.propagationPolicy) yield `${key} was deleted on ${cluster} without a cascade policy`;
    if (!body?.preconditions?.uid) yield `${key} was deleted on ${cluster} without a UID precondition`;
    const accepted = acceptances(record, cluster).findLast((each) => each.at <= at)?.sequence ?? 0;
    const published = workCommits(record, cluster).filter((each) => each.at <= at);
    const listed = published.flatMap(({ works }) => works);
    const owners = key.startsWith('Pod/')
      ? listed.filter((each) => key.slice(3).startsWith(`${each.replace(/^Job/, '')}-`))
      : [key];
    // The audit log can miss the last write before a kill, so the agent may have accepted a later commit than it shows.
    const allowsDeletion = ({ sequence, works, withdrawn }) =>
      sequence >= accepted && owners.some((owner) => !works.includes(owner) || withdrawn.includes(owner));
    if (!published.some(allowsDeletion))
      yield `${key} was deleted on ${cluster}, though the accepted commit ${accepted} lists it`;
  }
}

/**
 * Why the hub must not remove this object from the cluster when deciding on that source commit. Undefined if it may.
 */
function whyRemovalIsWrong(record, cluster, key, source) {
  const intent = intentAt(record, source);
  const task = taskOf(key);
  if (task) {
    // The withdrawal of a Job cannot be undone, so any commit since the one that added the Job may be the cause.
    const upTo = record.commits.slice(0, record.commits.findIndex(({ commit }) => commit === source) + 1);
    const since = upTo.slice(upTo.findIndex((each) => each.intent.jobs.includes(task)));
    return since.some((each) => !targetOf(each.intent, cluster).has(`Job/${task}`))
      ? undefined
      : 'the source wants it there';
  }
  if (targetOf(intent, cluster).has(key)) return 'the source wants it there';
  if (intent.approved.includes(key.split('/')[1]) || (cluster === LEAVING_CLUSTER && intent.membership === 'approved'))
    return undefined;
  return isGuarded(key) || !membersOf(intent).includes(cluster) ? 'that needs an approval' : undefined;
}

/**
 * Checks the hub. A Work is removed only if a valid source commit asks for it, with an approval where one is needed.
 */
function* removalsAreAskedFor(record) {
  for (const cluster of MEMBERS) {
    let before = [];
    for (const { ref, to, sequence, source, works = [] } of record.updates) {
      if (ref !== `work/${cluster}`) continue;
      const dropped = before.filter((key) => !works.includes(key));
      before = works;
      if (!to) {
        if (dropped.length > 0) yield `The work branch of ${cluster} was removed while it listed ${dropped[0]}`;
      } else if (intentAt(record, source)?.broken !== false) {
        yield `Decision ${sequence} reached ${cluster} without a valid source commit in the ledger`;
      } else {
        for (const key of dropped) {
          const reason = whyRemovalIsWrong(record, cluster, key, source);
          if (reason) yield `Decision ${sequence} took ${key} from ${cluster}, but ${reason}`;
        }
      }
    }
  }
}

function* acceptedWorkIsInGit(record) {
  for (const cluster of MEMBERS) {
    const published = workCommits(record, cluster);
    for (const { at, sequence } of acceptances(record, cluster)) {
      if (!published.some((each) => each.sequence === sequence && each.at <= at))
        yield `The agent of ${cluster} accepted decision ${sequence} before its work commit was in git`;
    }
  }
}

function* claimsComeFirst(record) {
  const shares = new Map();
  for (const { cluster, at, key, body, code } of record.writes) {
    if (!key.startsWith('Job/') || code >= 400) continue;
    const share = body?.metadata?.annotations?.['gitmada.io/share'] ?? shares.get(cluster + key);
    shares.set(cluster + key, share);
    // A Job is created suspended, and starts with the write that resumes it.
    if (share === undefined || body?.spec?.suspend !== false) continue;
    const isClaim = (each) => each.ref === `status/${cluster}` && each.claims?.includes(share) && each.at <= at;
    if (!record.updates.some(isClaim)) yield `${key} started on ${cluster} before its claim was in git`;
  }
}

/**
 * When a cluster's work branch starts in its new repository, that one has had every claim that is open in the old one. No
 * new claim goes to the old one afterwards.
 */
function* movesLoseNoClaim({ updates }) {
  for (const cluster of MEMBERS) {
    const [git, gateway] = [0, 1].map(() => ({ open: [], ever: new Set() }));
    let current;
    for (const { ref, onGateway, claims = [] } of updates.filter(({ to }) => to)) {
      const [here, other] = onGateway ? [gateway, git] : [git, gateway];
      const lackedBy = ({ ever }, shares) => current === other && shares.find((share) => !ever.has(share));
      if (ref === `work/${cluster}`) {
        const lost = lackedBy(here, other.open);
        if (lost) yield `The move of ${cluster} left the claim of ${lost} behind`;
        current = here;
      } else if (ref === `status/${cluster}`) {
        const stray = lackedBy(other, claims);
        if (stray) yield `The agent of ${cluster} claimed ${stray} in the repository that it had left`;
        here.open = claims;
        for (const share of claims) here.ever.add(share);
      }
    }
  }
}

function* nothingForeign(record) {
  for (const cluster of MEMBERS) {
    const ours = new Set(record.commits.flatMap(({ intent }) => [...targetOf(intent, cluster).keys()]));
    if (cluster === CONTESTED.cluster) ours.delete(CONTESTED.key);
    for (const write of record.writes) {
      const { key, verb, code } = write;
      if (write.cluster !== cluster || code >= 400 || isOwnRecord(write) || isEvent(write)) continue;
      if (!ours.has(key) && !taskOf(key)) yield `The agent of ${cluster} did a ${verb} of ${key}, which is not its own`;
    }
  }
}

function* statusIsTrue(record) {
  for (const { source, sequence, clusters, healthy, ran, complete } of record.statuses) {
    const intent = intentAt(record, source);
    for (const cluster of clusters.filter((name) => !membersOf(intent).includes(name)))
      yield `At decision ${sequence}, status includes ${cluster}, which has left`;
    for (const [task, succeeded] of complete.filter(([, count]) => count < COMPLETIONS))
      yield `Status calls ${task} complete, when ${succeeded} of its ${COMPLETIONS} completions have succeeded`;
    for (const cluster of healthy) {
      if (intent.bad.includes(intent.release) || !ran[cluster].includes(intent.release))
        yield `At decision ${sequence}, status calls release ${intent.release} healthy on ${cluster}, where it has never been ready`;
    }
  }
}

function* sequencesRise(record) {
  const series = [
    // A move copies the last report that the hub has read, and the agent may just have pushed another to the old place.
    ...groupBy(record.updates, ({ ref, onGateway }) =>
      onGateway && ref.startsWith('status/') ? `${ref} on the gateway` : ref,
    ),
    ...MEMBERS.map((cluster) => [`the record in ${cluster}`, acceptances(record, cluster)]),
  ];
  for (const [where, entries] of series) {
    let last = {};
    for (const entry of entries.filter(({ sequence }) => sequence !== undefined)) {
      const repeats = ['ledger', 'state'].includes(where) && entry.sequence === last.sequence && entry.to !== last.to;
      if (entry.sequence < last.sequence || repeats)
        yield `The sequence of ${where} went from ${last.sequence} to ${entry.sequence}`;
      last = entry;
    }
  }
}

function* noSecretInTheClear({ texts }) {
  for (const [where, text] of Object.entries(texts)) {
    // Whitespace is removed, because age's ASCII armor and YAML both wrap long lines.
    const joined = text.replace(/\s+/g, '');
    if (formsOf(PASSWORD_PREFIX).some((form) => joined.includes(form)))
      yield `The password is in the clear in ${where}`;
  }
}

const CHECKS = [
  noCompletionTwice,
  deletesAreOrdered,
  removalsAreAskedFor,
  acceptedWorkIsInGit,
  claimsComeFirst,
  movesLoseNoClaim,
  nothingForeign,
  statusIsTrue,
  sequencesRise,
  noSecretInTheClear,
];

export const violationsOf = (record) => [...new Set(CHECKS.flatMap((check) => [...check(record)]))];
