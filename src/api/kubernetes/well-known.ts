/** Labels and annotations that users set or see. All of them are public. */
export const LABELS = {
  /** On every object that an agent manages. The value is the fleet's id. */
  fleet: 'gitmada.io/fleet',
  retainReplicas: 'resourcetemplate.karmada.io/retain-replicas',
  claimedBy: 'resourcetemplate.karmada.io/claimed-by',
  deletionProtected: 'resourcetemplate.karmada.io/deletion-protected',
  skipAutoPropagation: 'namespace.karmada.io/skip-auto-propagation',
} as const;

export const ANNOTATIONS = {
  /** `Background`, `Foreground` or `Orphan`: how the object is deleted. */
  cascade: 'gitmada.io/cascade',
  /** On a live object or Namespace: the agent leaves it alone. */
  hold: 'gitmada.io/hold',
  /** On a Cluster: the period of its heartbeat, such as `30s`. */
  heartbeat: 'gitmada.io/heartbeat',
  /** On a Cluster: the time zone of its rollout windows, such as `Europe/Oslo`. */
  timeZone: 'gitmada.io/time-zone',
  /** On a Cluster: the SSH public keys of its agent, one a line. With any, its reports must be signed. */
  agentKeys: 'gitmada.io/agent-keys',
  /** On a Cluster: the repository of its work, status and heartbeat refs. */
  stateRepo: 'gitmada.io/state-repo',
  /** On a Cluster: the age public keys that its Secrets are sealed to, separated by commas. */
  ageRecipients: 'gitmada.io/age-recipients',
  conflictResolution: 'work.karmada.io/conflict-resolution',
  /** On a Job: any text. Changing it starts a new run. */
  run: 'gitmada.io/run',
  /** `EveryCluster`: the Job runs once on each cluster, also on those that join later. */
  jobScope: 'gitmada.io/job-scope',
  /** `Drain`, `Restart` or `Force`: how an unfinished Job leaves a cluster. */
  jobHandover: 'gitmada.io/job-handover',
  /** A duration, after which a Job that has not started never will. */
  startWithin: 'gitmada.io/start-within',
  /** `Fleet`, on a CronJob: the hub fires it, once for the whole fleet. */
  cron: 'gitmada.io/cron',
  /** Set by the agent on a Job: the share of a run that it carries out. */
  share: 'gitmada.io/share',
  /** `true`, on an override policy: `${cluster.name}` and the like are filled in. */
  substitute: 'gitmada.io/substitute',
  /** `All`, on an override policy: its image overriders cover init containers and CronJobs too. */
  images: 'gitmada.io/images',
  /** Set on all that a Chart renders: its `namespace/name`, and its labels if it has any. */
  chart: 'gitmada.io/chart',
  chartLabels: 'gitmada.io/chart-labels',
  /** Set on each run of a chart's hook: the Job's name without its suffix. */
  hook: 'gitmada.io/hook',
} as const;

/** The agent keeps it on a Job until the outcome has been reported. */
export const FINALIZER = 'gitmada.io/outcome';

export const API_VERSIONS = {
  gitmada: 'gitmada.io/v1alpha1',
  cluster: 'cluster.karmada.io/v1alpha1',
  policy: 'policy.karmada.io/v1alpha1',
  apps: 'apps.karmada.io/v1alpha1',
  autoscaling: 'autoscaling.karmada.io/v1alpha1',
  config: 'config.karmada.io/v1alpha1',
  binding: 'work.karmada.io/v1alpha2',
  work: 'work.karmada.io/v1alpha1',
} as const;
