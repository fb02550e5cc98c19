export const CLUSTERS: readonly string[] = ['a', 'b', 'c'];
export const TOOLS = ['Argo CD', 'Flux', 'Helm', 'kapp', 'cli-utils'] as const;

/** The values of an immutable field. Admission treats the last two as `admitCreation` says. */
export type Fixed = 'one' | 'two' | 'three' | 'denied' | 'mutated';

/** One resource of the source, and its policy. Steps change `absent`, `on`, `replicas`, `uses` and `overriddenOn`. */
export type HandEdit = 'add-command' | 'edit-field' | 'replace-owners';

export interface App {
  readonly name: string;
  readonly kind: 'ConfigMap' | 'Deployment' | 'Job' | 'Namespace' | 'PersistentVolumeClaim' | 'RoleBinding' | 'Secret';
  readonly namespace?: string;
  readonly absent?: boolean;
  /** Each revision has a field that the next one drops. */
  readonly dropsFields?: boolean;
  /** The clusters that the policy names. Default: every cluster. */
  readonly on?: readonly string[];
  /** A Deployment's replicas, or a Job's completions. */
  readonly replicas?: number;
  readonly divided?: boolean;
  /** The replicas are divided by free capacity, not evenly. */
  readonly dynamic?: boolean;
  /** Each replica requests so much CPU that only two fit in a cluster. */
  readonly large?: boolean;
  /**
   * The form of the policy's `clusterAffinities`: an empty list, an ordered term for each cluster of `on`, or one term
   * for the first cluster that overflows to the others.
   */
  readonly terms?: 'empty' | 'ordered' | 'overflow';
  /** Cluster failover: the app is evicted from a Silent cluster. */
  readonly failover?: boolean;
  /** Application failover: the app is evicted from a cluster in which it is unhealthy. */
  readonly appFailover?: boolean;
  /** The purge mode of a failover. Default: `Gracefully`. */
  readonly purge?: 'Directly' | 'Never';
  /** The apps that a Deployment refers to. References to another namespace are visible only to a Lua rule. */
  readonly uses?: readonly string[];
  readonly propagateDeps?: boolean;
  /** The apps in its `gitmada.io/depends-on`. */
  readonly dependsOn?: readonly string[];
  /** Its Argo CD sync wave. All apps that have one are in one folder. */
  readonly wave?: number;
  /** The app is in a folder of its own, with an Argo CD PreSync hook. */
  readonly hasHook?: boolean;
  /** The clusters on which an OverridePolicy changes the app. The override adds a reference to `overrideUses`. */
  readonly overriddenOn?: readonly string[];
  readonly overrideUses?: string;
  /** The app whose policy selects this one too. */
  readonly policy?: string;
  /** No policy selects the app, so it is propagated only as a dependency of a Deployment. */
  readonly unclaimed?: boolean;
  readonly preserve?: boolean;
  /** The app has this tool's annotation for keeping an object, such as Helm's `resource-policy: keep`. */
  readonly keep?: (typeof TOOLS)[number];
  readonly overwrite?: boolean;
  readonly cascade?: 'Foreground' | 'Orphan';
  /** The value of an immutable field, if the app is to have one. */
  readonly fixed?: Fixed;
  /** The app has the annotation `gitmada.io/recreate`. */
  readonly recreate?: boolean;
  /** A Deployment with `gitmada.io/ignore-fields`, whose ignored fields another controller keeps changing. */
  readonly tuned?: boolean;
  /** A Deployment with `gitmada.io/restart-on-change`. */
  readonly restarts?: boolean;
  /** The object is rendered by a Chart, which adds generated values to it. */
  readonly generates?: boolean;
  /** A Secret that is not encrypted in the source. */
  readonly plain?: boolean;
  readonly parallelism?: number;
  readonly handover?: 'Restart' | 'Force';
  readonly ttl?: number;
  readonly indexed?: boolean;
  readonly everyCluster?: boolean;
}

export interface Setup {
  /** The clusters in the first commit. */
  readonly clusters: readonly string[];
  readonly twoHubs?: boolean;
  readonly twoPods?: boolean;
  readonly webhooks?: boolean;
  readonly signed?: boolean;
  readonly stateRepo?: boolean;
  readonly stateDir?: boolean;
  /** The push budget is low, so the hub lengthens the heartbeat period and agents take turns to report. */
  readonly turns?: boolean;
  /** The git host's rules: protect the first branch pushed, refuse force-pushes, and limit the refs in one push. */
  readonly protectedDefault?: boolean;
  readonly noForce?: boolean;
  readonly maxRefs?: number;
  /** The git host has no atomic pushes. */
  readonly noAtomic?: boolean;
  /** The hubs serve a gateway, and every commit is signed. With `later`, the first commit does not name the gateway. */
  readonly gateway?: 'first' | 'later';
  /** A cluster that names the state repository at first, and so stays off the gateway. It needs `stateRepo`. */
  readonly outside?: string;
  /** The budget of a fleet with a gateway. Default: 6. */
  readonly pushesPerMinute?: number;
  /** The gateway's clusters have its default heartbeat period, 8 s, and not 2 minutes. */
  readonly defaultPeriod?: boolean;
  /** The hubs cannot reach their own public URL. */
  readonly noProbe?: boolean;
  /** A cluster that has no age key. */
  readonly keyless?: string;
  /** A Rollout of the Deployments. */
  readonly rollout?: boolean;
  /** A Lua rule says what Deployments refer to, in any namespace. */
  readonly lua?: boolean;
  /** The source has a Notifier. An unreliable receiver is slow and often fails, until the faults stop. */
  readonly notifier?: 'reliable' | 'unreliable';
  /** `deletionBudget.minimum`. */
  readonly budget?: number;
  /** `slow` is the fraction of calls that take seconds, and `flaky` the fraction that get a random fault. */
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
/** What a fault does to one call. With `swap`, another user replaces the object just before the request arrives. */
export type FaultEffect = (typeof FAULT_EFFECTS)[number] | 'swap';

/** Where a cluster's branches are. */
export type Home = 'gateway' | 'git';

export type UserAction =
  | { do: 'edit'; app: string; bad?: boolean }
  | { do: 'change-fixed'; app: string; to: Fixed; approved?: boolean }
  | { do: 'scale'; app: string; replicas: number }
  | { do: 'place'; app: string; on?: string[] }
  | { do: 'override'; app: string; on?: string[] }
  | { do: 'use'; app: string; uses: string[] }
  | { do: 'add' | 'force'; app: string }
  | { do: 'remove'; apps: string[]; approved?: boolean }
  | { do: 'revert' | 'fix' }
  | { do: 'force-push'; back: number }
  /** A commit in which this app's file cannot be parsed. */
  | { do: 'break'; app: string }
  | { do: 'join' | 'drain' | 'uncordon'; cluster: string }
  | { do: 'unjoin'; cluster: string; how: 'delete' | 'keep' | 'forget' | 'unapproved' }
  /**
   * Sets or removes the Fleet's gateway, or with `cluster`, that Cluster's own state repository. With `now`, the hub
   * does not wait for the agents.
   */
  | { do: 'move'; to: Home; cluster?: string; now?: boolean }
  /** Lists another key for the cluster, or its agent's key again. */
  | { do: 'remove-key' | 'restore-key'; cluster: string }
  /** With neither `app` nor `cluster`, approves the deletion of every app. */
  | { do: 'approve'; app?: string; cluster?: string };

/** `who` is a hub, such as `hub-1`, or `hub` for the active one, or an agent's pod, such as `a-2`. */
export type Fault =
  | { do: 'crash' | 'terminate' | 'freeze'; who: string; seconds: number }
  /**
   * Lets `skip` calls of this kind pass, and applies the effect to the next. Only calls whose description includes
   * `about` count.
   */
  | { do: 'failpoint'; who: string; call: Call; about?: string; skip: number; effect: FaultEffect; seconds: number }
  | { do: 'partition'; who: string; from: 'git' | 'kube'; how: 'refuse' | 'hang' | 'one-way'; seconds: number }
  | { do: 'stale-reads' | 'miss-events' | 'skew'; who: string; seconds: number }
  /** Until the faults stop, the hub takes this long to load a commit that it has not loaded yet. */
  | { do: 'slow-loads'; who: string; seconds: number }
  /** The daemon restarts with its clock off by `seconds`, and 75 seconds later restarts with the right time. */
  | { do: 'wrong-clock'; who: string; seconds: number }
  /** The repository of the work branches serves reads, and accepts no push. */
  | { do: 'host-outage'; how: 'refuse' | 'hang'; seconds: number }
  /** The source's repository answers no request, or takes one push of a hub in 45 s. */
  | { do: 'host-down' | 'rate-limit'; seconds: number }
  /** No request gets through the gateway's public address, while the hubs run, `except` those of one cluster. */
  | { do: 'gateway-down'; how: 'refuse' | 'hang'; except?: string; seconds: number }
  /** Both hubs are active. Each cluster stays with one, each request goes to either, or one hub gets no request. */
  | { do: 'split-brain'; how: 'split' | 'switching' | 'unused'; seconds: number }
  | { do: 'change-leader' }
  /** The cluster's agents restart with another `--repo`. */
  | { do: 'repoint'; cluster: string; to: Home }
  | { do: 'edit-by-hand'; cluster: string; app: string; how: HandEdit }
  | { do: 'create-foreign' | 'drift' | 'delete-by-hand'; cluster: string; app: string }
  /** Sets whether a Deployment is unhealthy in this cluster, whatever its revision. */
  | { do: 'make-unhealthy' | 'make-healthy'; cluster: string; app: string }
  /**
   * A Deployment changes between unhealthy and healthy `every` so many seconds, and is healthy in the end. If it
   * `crashes`, it is healthy only for moments.
   */
  | { do: 'flap'; cluster: string; app: string; every: number; seconds: number; crashes?: boolean }
  /** The cluster's agents stay down after the other faults have stopped, until its workloads have failed over. */
  | { do: 'die'; cluster: string }
  /** While the cluster is dead, its heartbeat and status refs keep being reset to earlier signed commits. */
  | { do: 'replay'; cluster: string }
  /** The cluster's controllers do nothing for a while. */
  | { do: 'stall'; cluster: string; seconds: number }
  /**
   * An admission webhook breaks. It `covers` these kinds, or else all, in one `namespace`, or else everywhere. Without
   * `seconds` it stays broken after the other faults have stopped. `hang-and-allow` has `failurePolicy: Ignore`.
   */
  | {
      do: 'admission';
      cluster: string;
      how: 'refuse' | 'deny' | 'hang' | 'hang-and-allow';
      covers?: string[];
      namespace?: string;
      hangSeconds?: number;
      seconds?: number;
    }
  /** A rolling update of the cluster's agent. The new pod is `a-3`, and with a `flaw` it must never become ready. */
  | { do: 'upgrade'; cluster: string; flaw?: 'no-git' | 'read-only' | 'hub-keys' }
  /** Another agent is installed in the cluster by mistake, and refuses its own work branch for this reason. */
  | { do: 'misplace-agent'; cluster: string; reason: 'OtherFleet' | 'OtherCluster' | 'WrongCluster' }
  | { do: 'compact' | 'resync' | 'rewind-work'; cluster: string }
  | { do: 'wipe'; cluster: string; withAgents?: boolean }
  /** Restores the backup that was taken `back` steps ago. */
  | { do: 'restore-cluster'; cluster: string; back: number }
  | { do: 'restore-repository' | 'restore-ledger' | 'restore-state'; back: number }
  | { do: 'lose-ledger' | 'lose-state' };

/**
 * `after` is the delay since the previous step, in seconds. With a `cue`, the step runs as soon as a line of the trace
 * includes that text, and `after` is the timeout. That lets a stored history hit a race under most schedules. A step
 * that does not apply, such as crashing a pod that does not exist, does nothing.
 */
export type Step = (UserAction | Fault) & { after: number; cue?: string };

const ACTIONS =
  'edit change-fixed scale place override use add force remove revert fix force-push break join drain uncordon unjoin approve move remove-key restore-key';

export const isFault = (step: UserAction | Fault): step is Fault => !ACTIONS.split(' ').includes(step.do);

/** The complete input of one simulation. The seed determines everything else, such as how long each call takes. */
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
