// Gives one history in three a gateway, and the faults that only a gateway can have.
import { Choices, type WeightedChoice } from './choices.js';
import type { App, History, Home, Setup, Step } from './history.js';

/** What the trace says when a hub has acknowledged a report that is not on the git host yet. */
export const ACKNOWLEDGED = 'acknowledges before it lands';
/** What it says when a decision has begun to withdraw a share. */
const WITHDRAWAL = 'Started Drain';

/** The gateway's own steps take the place of the later ones of a long history. */
const MOST_OTHER_STEPS = 16;

const FAULTS: WeightedChoice<Step[]>[] = [
  [3, crashAfterAcknowledgement],
  [3.5, troubledPush],
  [2.5, outageOfHost],
  [2, (d) => [{ after: 0, do: 'gateway-down', how: d.pick(['refuse', 'hang']), seconds: d.span() }]],
  [0.7, (d) => [{ after: 0, do: 'gateway-down', how: 'refuse', except: d.cluster(), seconds: d.pick([70, 200, 400]) }]],
  [1.5, removalOfKey],
  [0.3, () => [{ after: 0, do: 'lose-state' }]],
  [1.4, (d) => [{ after: 0, do: d.pick(['restore-state', 'restore-repository']), back: d.between(1, 4) }]],
];

const FAULTS_OF_TWO_HUBS: WeightedChoice<Step[]>[] = [
  [9, splitBrain],
  [2, () => [{ after: 0, do: 'change-leader' }]],
];

const jobOf = (d: Choices) => d.apps.find(({ kind }) => kind === 'Job');

function crashAfterAcknowledgement(d: Choices): Step[] {
  return [...reportFrom(d), { after: 70, cue: ACKNOWLEDGED, do: 'crash', who: 'hub', seconds: d.pick([2, 20, 70]) }];
}

/** A push of the state branch loses its answer, or arrives after its hub has given up or crashed. */
function troubledPush(d: Choices): Step[] {
  const effect = d.pick(['lose-answer', 'lose-answer', 'delay', 'delay', 'delay', 'crash-after'] as const);
  const [skip, seconds] = [d.between(0, 1), d.pick([20, 20, 70, 200])];
  const crash: Step = { after: 70, cue: 'meets delay', do: 'crash', who: 'hub', seconds: d.pick([20, 70]) };
  return [
    { after: 0, do: 'failpoint', who: 'hub', call: 'push', about: 'gitmada/state', skip, effect, seconds },
    ...(effect === 'delay' && d.chance(0.6) ? [crash] : []),
  ];
}

/** With a Job, the outage begins between a new run's work commit and its claim. */
function outageOfHost(d: Choices): Step[] {
  const [job, outage] = [jobOf(d), { do: d.pick(['host-down', 'rate-limit'] as const), seconds: d.span() }];
  if (!job) return [{ after: 0, ...outage }];
  return [...runOn(job, d.cluster()), { after: 70, cue: 'create batch/Job', ...outage }];
}

function removalOfKey(d: Choices): Step[] {
  const cluster = d.cluster();
  return [
    { after: 0, do: 'remove-key', cluster },
    { after: d.pick([20, 70, 200, 600]), do: 'restore-key', cluster },
  ];
}

function splitBrain(d: Choices): Step[] {
  const how = d.pick(['split', 'split', 'switching', 'switching', 'unused'] as const);
  const change = jobOf(d) && d.chance(0.6) ? runOn(jobOf(d), d.cluster()) : reportFrom(d);
  return [{ after: 0, do: 'split-brain', how, seconds: d.pick([70, 200, 200, 400, 800]) }, ...change];
}

/** A change that makes an agent report. */
function reportFrom(d: Choices): Step[] {
  const web = d.apps.find(({ kind }) => kind === 'Deployment');
  if (!web || d.chance(0.5)) return [{ after: 0, do: 'edit', app: d.app('ConfigMap', 'Deployment') }];
  return [{ after: 0, do: 'make-unhealthy', cluster: d.cluster(), app: web.name }];
}

/** Starts a new run of the Job on one cluster. */
const runOn = (job: App, cluster: string): Step[] => [
  { after: 0, do: 'place', app: job.name, on: [cluster] },
  { after: 0, do: 'edit', app: job.name },
];

function changeOfLeaderInHandover(d: Choices, job: App): Step[] {
  const [from, to] = d.setup.clusters;
  const change: Step = d.chance(0.5)
    ? { after: 70, do: 'change-leader' }
    : { after: 70, do: d.pick(['crash', 'terminate', 'freeze']), who: 'hub', seconds: d.span() };
  return [
    ...runOn(job, from),
    { after: 130, cue: ' Started', do: 'place', app: job.name, on: [to] },
    { ...change, cue: WITHDRAWAL },
  ];
}

/** A move, and what may happen around it: a Job starts, the agents get their new `--repo`, or the cluster is wiped. */
function moveTo(d: Choices, to: Home, job: App | undefined): Step[] {
  const cluster = d.cluster();
  const isOwn = d.setup.stateRepo && d.setup.gateway === 'first' && d.chance(0.6);
  const move: Step = { after: 0, do: 'move', to, cluster: isOwn ? (d.setup.outside ?? cluster) : undefined };
  const cue = d.pick(['Ready to move', 'Changed the state repository']);
  const gap = () => d.pick([0, 1, 5, 20, 45, 70]);
  return [
    ...(job && d.chance(0.8) ? runOn(job, cluster) : []),
    { ...move, after: gap(), now: d.flag(0.15) },
    ...(d.chance(0.4) ? [{ after: gap(), do: 'repoint', cluster, to } as const] : []),
    ...(d.chance(0.35) ? [{ after: 130, cue, do: 'wipe', cluster, withAgents: d.flag(0.6) } as const] : []),
  ];
}

function movesOf(d: Choices, job: App | undefined): Step[][] {
  const { gateway, outside } = d.setup;
  if (gateway === 'first' && !d.chance(outside ? 0.5 : 0.15)) return [];
  const homes: Home[] = gateway === 'later' || outside ? ['gateway', 'git'] : ['git', 'gateway'];
  return homes.slice(0, d.pick([1, 1, 2])).map((to) => moveTo(d, to, job));
}

/** The canary fails during its soak, and the hub loses that report while the agent cannot send it again. */
const lostFailureOfCanary = ({ name: app }: App): Step[] => [
  { after: 130, do: 'edit', app },
  { after: 130, cue: 'Soaking', do: 'make-unhealthy', cluster: 'a', app },
  { after: 20, cue: ACKNOWLEDGED, do: 'crash', who: 'hub', seconds: 20 },
  { after: 0, do: 'partition', who: 'a-1', from: 'git', how: 'refuse', seconds: 130 },
  { after: 130, do: 'fix' },
];

/** These come first, because the other steps seldom leave a fleet in the state that they need. */
function openingOf(d: Choices, job: App | undefined, web: App | undefined): Step[] {
  const { gateway, twoHubs, rollout, clusters } = d.setup;
  if (gateway === 'later') return [];
  if (job && twoHubs && clusters.length > 1 && d.chance(0.6)) return changeOfLeaderInHandover(d, job);
  return web && rollout && d.chance(0.6) ? lostFailureOfCanary(web) : [];
}

function setupOf(d: Choices, setup: Setup): Setup {
  const mayHandOver = jobOf(d) && setup.clusters.length > 1;
  const gateway = d.chance(0.2) ? 'later' : 'first';
  const outside =
    gateway === 'first' && setup.clusters.length > 1 && d.chance(0.2) ? d.pick(setup.clusters) : undefined;
  return {
    ...setup,
    ...{ gateway, outside, signed: undefined, turns: undefined },
    stateRepo: outside ? true : setup.stateRepo,
    twoHubs: setup.twoHubs ?? d.flag(mayHandOver ? 0.5 : 0.2),
    pushesPerMinute: d.pick([undefined, undefined, 2, 3, 60]),
    noAtomic: d.flag(0.2),
  };
}

/** The choices have a stream of their own, so that a seed without a gateway keeps its history. */
export function withGateway(history: History, wanted?: boolean): History {
  const d = new Choices(history.seed, 'gateway');
  const isDrawn = d.chance(1 / 3);
  if (!(wanted ?? isDrawn)) return history;
  d.apps = [...history.apps];
  d.setup = setupOf(d, history.setup);
  d.clusters = [...d.setup.clusters];
  const [job, web] = ['Job', 'Deployment'].map((kind) => d.apps.find((app) => app.kind === kind));
  const moves = movesOf(d, job);
  const choices = d.setup.twoHubs ? [...FAULTS, ...FAULTS_OF_TWO_HUBS] : FAULTS;
  const faults = Array.from({ length: d.between(0, 3) }, () => d.weighted(choices, ([weight]) => weight)[1](d));

  const groups = history.steps.slice(0, MOST_OTHER_STEPS).map((step) => [step]);
  let at = 0;
  for (const move of moves) groups.splice((at = d.between(at + 1, groups.length)), 0, move);
  for (const fault of faults) groups.splice(d.between(1, groups.length), 0, fault);
  groups.unshift(openingOf(d, job, web));
  // A hub that cannot probe takes any heartbeat, and nothing else, as proof that all agents can reach it.
  const needsProbe = faults.flat().some((step) => 'except' in step);
  const whole = moves.length === 0 &&
    !d.setup.outside && { defaultPeriod: d.flag(0.1), noProbe: d.flag(needsProbe ? 0 : 0.1) };
  return { ...history, setup: { ...d.setup, ...whole }, steps: groups.flat() };
}
