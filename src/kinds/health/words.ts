// What the words in a phase, a condition's type or its reason mean. Controllers write them in any case, and join them
// as CamelCase, SNAKE_CASE or a sentence.

/** `Final` is a failure that the controller does not retry. `Done` is the good end of something that runs once. */
export type Meaning = 'Final' | 'Failing' | 'Working' | 'Paused' | 'Doubtful' | 'Good' | 'Done';

const setOf = (words: string): ReadonlySet<string> => new Set(words.trim().split(/\s+/));

const FINAL = setOf('failed aborted stalled fatal');
const FAILING = setOf(`
  abnormal abort alarm backoff bad blocked broken canceled cancelled cannot conflict conflicted conflicting conflicts
  corrupt corrupted crash crashed crashing crashloop critical dead degraded denied disconnected down err error
  errored errors evicted exceeded exhausted expired fail failing fails failure failures fault faulted faulty
  forbidden impaired inaccessible incompatible inconclusive inconsistent infeasible insufficient interrupted invalid
  irreconcilable killed lost malformed misconfiguration misconfigured mismatch missing noncompliant offline oom
  orphaned outage problem problems red refused rejected revoked rolledback stuck terminal timedout timeout unable
  unauthorized unrecoverable unresolvable unschedulable unsupported violated violation`);
const WORKING = setOf(`
  activating adding adopting applying attaching awaiting binding booting bootstrapping building cleaning cloning
  configuring connecting creating deleting deploying deprovisioning destroying downgrading draining expanding
  finalising finalizing importing inflight initialising initializing inprogress installing issuing joining launching
  loading migrating modifying pending planning preparing processing progress progressing promoting provisioning queued
  rebalancing rebooting rebuilding reconciling reconfiguring recovering recreating registering removing replacing
  resizing restarting restoring resuming retrying rolling scaling scheduling starting stopping syncing terminating
  uninstalling updating upgrading validating verifying wait waiting`);
/** These mean work in progress only as a whole phase, or as its last word. */
const UNSETTLED = setOf(`
  create delete incomplete init initial initialization initiated install needed new outdated partial requested
  required retry stale submitted unknown update upgrade yellow`);
const PAUSED = setOf(`
  deactivated disabled halted hibernated hibernating inactive paused shutdown sleeping stopped suspended terminated
  unmanaged`);
/** With the misspellings that controllers have released. */
const DONE = setOf(`
  complete completed done finished succeded succeed succeeded success successful successfully suceeded`);
const GOOD = setOf(`
  accepted accepting activated active admitted alive allocated applied approved assigned attached authenticated
  authorized available bound built cached claimed collecting compliant configured connected consuming created current
  deployed distributed effective enabled enforced enforcing ensured established executed exists exported following
  formed forwarding found fulfilled functional generated good green happy healthy idle imported ingested initialised
  initialized inservice installed inuse issued latest leader leading licensed listening live loaded managed migrated
  mirroring mounted normal ok okay online open operating operational pass passed passing polling present primary
  processed programmed promoted propagated protected protecting provisioned published reachable ready realized
  receiving reconciled registered replicating resolved restored running satisfied scheduled secondary secured serving
  stable standby started steady streaming sync synced synchronised synchronized up updated upgraded uptodate valid
  validated verified watching working`);
const DOUBTFUL = setOf('partially warn warning warnings');
const WAITING = /^(a?wait|pending)/;
const NEGATIONS = setOf('no non not without out never');
/** `NotStarted` is a beginning, and `NotReady` a problem. */
const NOT_YET = setOf('complete completed created deployed done finished initialized installed processed started');
const MAX_WORDS = 24;

export function wordsOf(text: string): string[] {
  const words = text.slice(0, 256).match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? [];
  const joined = words.slice(0, MAX_WORDS).join(' ').toLowerCase();
  return joined
    .replace(/\b(back off|rolled back|timed out|time out|up to date|in service|in use)\b/g, (phrase) =>
      phrase.replaceAll(' ', ''),
    )
    .replace(/\b(setting|scaling|shutting|spinning|tearing|rolling) (up|down|out|back)\b/g, 'updating')
    .replace(/\b(scaled?|cool|dead) (down|letter)\b/g, '')
    .replace(/\bout of date\b|\boutofdate\b/g, 'outdated')
    .replace(/\b(?:un|not|outof)(?=([a-z]+))/g, (prefix, rest: string) =>
      isGood(rest) && !isKnown(prefix + rest) ? 'not ' : prefix,
    )
    .replace(/\bpartial (?=[a-z])/g, 'partially ')
    .split(' ')
    .filter((word) => word !== '' && word !== 'of' && word !== 'yet');
}

const isGood = (word: string): boolean => GOOD.has(word) || DONE.has(word);
const isFailure = (word: string): boolean => FINAL.has(word) || FAILING.has(word);
const isKnown = (word: string): boolean =>
  isGood(word) || isFailure(word) || [WORKING, UNSETTLED, PAUSED, DOUBTFUL].some((words) => words.has(word));

/** The meaning of a phase or a reason, or undefined if no word of it is known. */
export function meaningOf(text: string): Meaning | undefined {
  const words = wordsOf(text);
  // A negation applies to the first known word after it, as in `NotAllPodsReady` and `NoErrorsFound`.
  const negation = words.findIndex((word) => NEGATIONS.has(word));
  const deniedAt = negation < 0 ? -1 : words.findIndex((word, index) => index > negation && isKnown(word));
  const stated = words.filter((_, index) => index !== deniedAt);
  const denied = words[deniedAt];
  if (stated.some(isFailure)) return isFinal(stated) ? 'Final' : 'Failing';
  if (denied !== undefined) return meaningOfDenied(denied);
  if (isWorking(words)) return 'Working';
  if (words.some((word) => PAUSED.has(word))) return 'Paused';
  if (words.some((word) => DOUBTFUL.has(word))) return 'Doubtful';
  if (words.some((word) => DONE.has(word))) return 'Done';
  return negation < 0 && words.some(isGood) ? 'Good' : undefined;
}

function meaningOfDenied(word: string): Meaning {
  if (NOT_YET.has(word)) return 'Working';
  if (word === 'enabled') return 'Paused';
  return isGood(word) ? 'Failing' : 'Good';
}

function isFinal(words: readonly string[]): boolean {
  if (words.some((word) => /^(retry|retrying|retryable|backoff)$/.test(word))) return false;
  return words.some((word) => FINAL.has(word)) || words.join(' ').includes('deadline exceeded');
}

function isWorking(words: readonly string[]): boolean {
  const [first = ''] = words;
  const last = words.at(-1) ?? '';
  // `ProvisioningSucceeded` has ended, and `WaitingForPodsToComplete` has not.
  if (DONE.has(last) || last === 'ready') return WAITING.test(first);
  if (words.some((word) => WORKING.has(word)) || UNSETTLED.has(last)) return true;
  const isVerb = (word: string): boolean => word.endsWith('ing') && !isKnown(word);
  return isVerb(first) ? !isGood(last) : isVerb(last) && !words.some(isGood);
}

/** What a condition of this type says when it is True. Unlike a phase, an unknown word in -ing says nothing. */
export function meaningOfType(type: string): Meaning | undefined {
  const words = wordsOf(type);
  const [first = ''] = words;
  const last = words.at(-1) ?? '';
  const isNegated = words.some((word) => NEGATIONS.has(word));
  // `FailureDomainsReady` and `ConflictsResolved` are good news.
  if (!isNegated && first !== 'partially' && /^(ready|resolved|healthy|valid)$/.test(last)) return 'Good';
  const meaning = meaningOf(type);
  if (meaning !== 'Working') return meaning;
  if (isNegated) return words.some(isGood) ? 'Working' : undefined;
  if (WORKING.has(last) || WAITING.test(first)) return 'Working';
  if (isGood(last)) return 'Good';
  // `UpdatingVersion` is work, and `ScalingLimited` is a fact about it.
  return WORKING.has(first) && !/(ed|ble)$/.test(last) ? 'Working' : undefined;
}
