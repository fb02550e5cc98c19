/** One resource of the source, with a policy of its own. Steps change `absent`, `on` and `replicas`, and nothing else. */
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
  readonly failover?: boolean;
  readonly preserve?: boolean;
  readonly overwrite?: boolean;
  readonly cascade?: 'Foreground' | 'Orphan';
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
  /** A Rollout of the Deployments. */
  readonly rollout?: boolean;
  /** `deletionBudget.minimum`. */
  readonly budget?: number;
  /** The share of calls that take seconds, not milliseconds, and the share that meet a mishap. */
  readonly slow?: number;
  readonly flaky?: number;
}

export type Call = 'push' | 'git-read' | 'write' | 'delete' | 'kube-read';
export const MISHAPS = ['crash-before', 'crash-after', 'lose-request', 'lose-answer', 'delay', 'delay-answer'] as const;
/** `swap`: just before the request arrives, someone replaces its object with one of their own. */
export type Mishap = (typeof MISHAPS)[number] | 'swap';

export type UserAction =
  | { do: 'edit'; app: string; bad?: boolean }
  | { do: 'scale'; app: string; replicas: number }
  | { do: 'place'; app: string; on?: string[] }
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
  /** Lies in wait for a call of this kind, and lets `skip` of them pass. */
  | { do: 'trap'; who: string; call: Call; skip: number; mishap: Mishap; seconds: number }
  | { do: 'partition'; who: string; from: 'git' | 'kube'; how: 'refuse' | 'hang' | 'one-way'; seconds: number }
  | { do: 'stale-reads' | 'miss-events' | 'skew'; who: string; seconds: number }
  | { do: 'plant' | 'drift' | 'delete-by-hand'; cluster: string; app: string }
  | { do: 'compact' | 'resync' | 'rewind-work'; cluster: string }
  | { do: 'wipe'; cluster: string; withAgents?: boolean }
  /** From a backup that was taken `back` steps ago. */
  | { do: 'restore-cluster'; cluster: string; back: number }
  | { do: 'restore-repository' | 'restore-ledger'; back: number }
  | { do: 'lose-ledger' };

/** `after` is in seconds since the step before. A step that makes no sense when its time comes does nothing. */
export type Step = (UserAction | Fault) & { after: number };

const ACTIONS = 'edit scale place add force remove revert mend force-push break join drain uncordon unjoin approve';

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
