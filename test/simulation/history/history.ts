export const CLUSTERS: readonly string[] = ['a', 'b', 'c'];
export const TOOLS = ['Argo CD', 'Flux', 'Helm', 'kapp', 'cli-utils'] as const;

/** One resource of the source, and its policy. Steps change `absent`, `on`, `replicas`, `uses` and `overriddenOn`. */
export interface App {
  readonly name: string;
  readonly kind: 'ConfigMap' | 'Deployment' | 'Job' | 'Namespace' | 'PersistentVolumeClaim' | 'Secret';
  readonly namespace?: string;
  readonly absent?: boolean;
  /** Default: every cluster. */
  readonly on?: readonly string[];
  /** For a Job, its completions. */
  readonly replicas?: number;
  readonly divided?: boolean;
  /** Divided by free capacity, not evenly. */
  readonly dynamic?: boolean;
  /** Each replica asks for so much that only two fit in a cluster. */
  readonly large?: boolean;
  /**
   * Its `clusterAffinities`: an empty list, a term for each cluster of `on`, or one term for the first of them that
   * overflows to the others.
   */
  readonly terms?: 'empty' | 'in-turn' | 'overflow';
  /** It leaves a silent cluster. */
  readonly failover?: boolean;
  /** It leaves a cluster in which it is unhealthy. */
  readonly appFailover?: boolean;
  /** Default: `Gracefully`. */
  readonly purge?: 'Directly' | 'Never';
  /** The apps that a Deployment refers to. Only a Lua rule knows of those in another namespace. */
  readonly uses?: readonly string[];
  readonly propagateDeps?: boolean;
  /** The clusters for which an OverridePolicy changes it, and a ConfigMap that the override makes it refer to. */
  readonly overriddenOn?: readonly string[];
  readonly overrideUses?: string;
  /** The app whose policy selects this one too. */
  readonly policy?: string;
  /** No policy selects it, so it goes only where a Deployment brings it. */
  readonly unclaimed?: boolean;
  readonly preserve?: boolean;
  /** The tool whose mark for keeping an object it bears. */
  readonly keep?: (typeof TOOLS)[number];
  readonly overwrite?: boolean;
  readonly cascade?: 'Foreground' | 'Orphan';
  /** A Secret that is not encrypted in the source. */
  readonly plain?: boolean;
  readonly parallelism?: number;
  readonly handover?: 'Restart' | 'Force';
  readonly ttl?: number;
  readonly indexed?: boolean;
  readonly everyCluster?: boolean;
}

export interface Setup {
  /** Those that are in the first commit. */
  readonly clusters: readonly string[];
  readonly twoHubs?: boolean;
  readonly twoPods?: boolean;
  readonly webhooks?: boolean;
  readonly signed?: boolean;
  readonly stateRepo?: boolean;
  readonly stateDir?: boolean;
  /** The heartbeat period is one that the hub gives to a crowded repository, so agents take turns to report. */
  readonly turns?: boolean;
  /** The git host's rules: the first branch that is pushed is protected, no branch is forced, a push has so many refs. */
  readonly protectedDefault?: boolean;
  readonly noForce?: boolean;
  readonly mostRefs?: number;
  /** A cluster that has no age key. */
  readonly keyless?: string;
  /** A Rollout of the Deployments. */
  readonly rollout?: boolean;
  /** A Lua rule says what Deployments refer to, in any namespace. */
  readonly lua?: boolean;
  /** `deletionBudget.minimum`. */
  readonly budget?: number;
  /** The share of calls that take seconds, not milliseconds, and the share that meet a mishap. */
  readonly slow?: number;
  readonly flaky?: number;
}

export type Call = 'push' | 'git-read' | 'write' | 'delete' | 'kube-read';
export const FAULT_EFFECTS = [
  'crash-before',
  'crash-after',
  'lose-request',
  'lose-answer',
  'delay',
  'delay-answer',
] as const;
/** `swap`: just before the request arrives, someone replaces its object with one of their own. */
export type FaultEffect = (typeof FAULT_EFFECTS)[number] | 'swap';

export type UserAction =
  | { do: 'edit'; app: string; bad?: boolean }
  | { do: 'scale'; app: string; replicas: number }
  | { do: 'place'; app: string; on?: string[] }
  | { do: 'override'; app: string; on?: string[] }
  | { do: 'use'; app: string; uses: string[] }
  | { do: 'add' | 'force'; app: string }
  | { do: 'remove'; apps: string[]; approved?: boolean }
  | { do: 'revert' | 'mend' }
  | { do: 'force-push'; back: number }
  /** A commit in which this app's file cannot be parsed. */
  | { do: 'break'; app: string }
  | { do: 'join' | 'drain' | 'uncordon'; cluster: string }
  | { do: 'unjoin'; cluster: string; how: 'delete' | 'keep' | 'forget' | 'unapproved' }
  /** Without either, everything. */
  | { do: 'approve'; app?: string; cluster?: string };

/** `who` is a hub, such as `hub-1`, or an agent's pod, such as `a-2`. */
export type Fault =
  | { do: 'crash' | 'terminate' | 'freeze'; who: string; seconds: number }
  /** Lies in wait for a call of this kind whose name includes `about`, and lets `skip` of them pass. */
  | { do: 'trap'; who: string; call: Call; about?: string; skip: number; mishap: FaultEffect; seconds: number }
  | { do: 'partition'; who: string; from: 'git' | 'kube'; how: 'refuse' | 'hang' | 'one-way'; seconds: number }
  | { do: 'stale-reads' | 'miss-events' | 'skew'; who: string; seconds: number }
  /** It is restarted with its clock this far out, and after one or two steps again with the right time. */
  | { do: 'wrong-clock'; who: string; seconds: number }
  /** The repository of the work branches can be read, and takes no push. */
  | { do: 'host-outage'; how: 'refuse' | 'hang'; seconds: number }
  | { do: 'plant' | 'drift' | 'delete-by-hand'; cluster: string; app: string }
  /** A Deployment is unhealthy in this cluster, whatever its revision, until it is cured. */
  | { do: 'sicken' | 'cure'; cluster: string; app: string }
  /** Its agents stay down after the other faults have stopped, until the workloads that may leave it have left. */
  | { do: 'die'; cluster: string }
  /** For as long as a signed cluster is dead, someone keeps setting its heartbeat and status to earlier commits of theirs. */
  | { do: 'replay'; cluster: string }
  /** Its controllers do nothing for a while. */
  | { do: 'stall'; cluster: string; seconds: number }
  | { do: 'compact' | 'resync' | 'rewind-work'; cluster: string }
  | { do: 'wipe'; cluster: string; withAgents?: boolean }
  /** From a backup that was taken `back` steps ago. */
  | { do: 'restore-cluster'; cluster: string; back: number }
  | { do: 'restore-repository' | 'restore-ledger'; back: number }
  | { do: 'lose-ledger' };

/**
 * `after` is in seconds since the step before. With a `cue`, it is the longest wait for a line of the trace that includes
 * that text, which lets a stored history hit a race under most schedules. A step that makes no sense does nothing.
 */
export type Step = (UserAction | Fault) & { after: number; cue?: string };

const ACTIONS =
  'edit scale place override use add force remove revert mend force-push break join drain uncordon unjoin approve';

export const isFault = (step: UserAction | Fault): step is Fault => !ACTIONS.split(' ').includes(step.do);

/** Plain data, which says all about a run: the seed decides the rest, such as how long each call takes. */
export interface History {
  readonly seed: number;
  readonly setup: Setup;
  readonly apps: readonly App[];
  readonly steps: readonly Step[];
}

/** JSON with a line for each app and step, for people and for `--replay`. */
export function formatHistory({ seed, setup, apps, steps }: History): string {
  const line = (value: object) => JSON.stringify(value, undefined, 1).replace(/\n */g, ' ');
  const list = (items: readonly object[]) => `[${items.map((item) => `\n    ${line(item)}`).join()}\n  ]`;
  return `{\n  "seed": ${seed},\n  "setup": ${line(setup)},\n  "apps": ${list(apps)},\n  "steps": ${list(steps)}\n}`;
}
