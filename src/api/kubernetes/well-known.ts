/** A row of docs/reference/annotations.md, which `npm run docs` generates. */
export interface KeyDescription {
  /** The objects that carry the label or annotation. */
  readonly on: string;
  readonly description: string;
}

/** Labels that users set or see. Their names are public, and must not change. */
export const LABELS = {
  fleet: 'gitmada.io/fleet',
  retainReplicas: 'resourcetemplate.karmada.io/retain-replicas',
  claimedBy: 'resourcetemplate.karmada.io/claimed-by',
  deletionProtected: 'resourcetemplate.karmada.io/deletion-protected',
  skipAutoPropagation: 'namespace.karmada.io/skip-auto-propagation',
} as const;

export const LABEL_DESCRIPTIONS: Record<keyof typeof LABELS, KeyDescription> = {
  fleet: {
    on: 'Managed objects in a cluster',
    description: "Set by the agent to the fleet's id. The agent deletes only objects that have it.",
  },
  retainReplicas: {
    on: 'A workload',
    description: 'With `"true"`, the agent leaves `spec.replicas` alone after it has created the object.',
  },
  claimedBy: { on: 'Any resource', description: 'With any value, no propagation policy selects the resource.' },
  deletionProtected: { on: 'Any resource', description: 'With `Always`, deleting the resource needs approval.' },
  skipAutoPropagation: {
    on: 'Namespace',
    description: 'With `"true"`, the Namespace goes only where a policy places it.',
  },
};

/** Annotations that users set or see. Their names are public, and must not change. */
export const ANNOTATIONS = {
  cascade: 'gitmada.io/cascade',
  hold: 'gitmada.io/hold',
  ignoreFields: 'gitmada.io/ignore-fields',
  recreate: 'gitmada.io/recreate',
  dependsOn: 'gitmada.io/depends-on',
  restartOnChange: 'gitmada.io/restart-on-change',
  podConfig: 'gitmada.io/pod-config',
  restarts: 'gitmada.io/restarts',
  sealed: 'gitmada.io/sealed',
  lineage: 'gitmada.io/lineage',
  heartbeat: 'gitmada.io/heartbeat',
  timeZone: 'gitmada.io/time-zone',
  agentKeys: 'gitmada.io/agent-keys',
  stateRepo: 'gitmada.io/state-repo',
  move: 'gitmada.io/move',
  ageRecipients: 'gitmada.io/age-recipients',
  conflictResolution: 'work.karmada.io/conflict-resolution',
  run: 'gitmada.io/run',
  jobScope: 'gitmada.io/job-scope',
  jobHandover: 'gitmada.io/job-handover',
  startWithin: 'gitmada.io/start-within',
  cron: 'gitmada.io/cron',
  share: 'gitmada.io/share',
  substitute: 'gitmada.io/substitute',
  images: 'gitmada.io/images',
  chart: 'gitmada.io/chart',
  chartLabels: 'gitmada.io/chart-labels',
  hook: 'gitmada.io/hook',
  deleteHook: 'gitmada.io/delete-hook',
} as const;

export const ANNOTATION_DESCRIPTIONS: Record<keyof typeof ANNOTATIONS, KeyDescription> = {
  cascade: {
    on: 'Any resource',
    description: 'How dependents are deleted: `Background` (the default), `Foreground` or `Orphan`.',
  },
  hold: {
    on: 'A live object or Namespace',
    description:
      'With any value, the agent neither changes nor deletes the object, or anything in the Namespace. Set it with kubectl.',
  },
  ignoreFields: {
    on: 'Any resource, Chart',
    description:
      'JSON pointers, separated by commas, with `*` for any element or key: `/spec/selector, /webhooks/*/failurePolicy`. The agent sets these fields when it creates the object, and then leaves them to others.',
  },
  recreate: {
    on: 'Any resource, Chart',
    description:
      'With `"true"`, the agent deletes and creates the object when only an immutable field stands in the way of a change. One that holds data needs approval. A role binding needs no annotation, and `"false"` turns that off. Jobs, CronJobs and Namespaces are never recreated.',
  },
  dependsOn: {
    on: 'Any resource, Chart',
    description:
      '`KIND/NAME` or `NAMESPACE/KIND/NAME`, separated by commas: `Job/migrate, ops/Chart/operator`. The object is created or changed only once those are healthy, and is deleted before them.',
  },
  restartOnChange: {
    on: 'Deployment, StatefulSet, DaemonSet, a custom kind with `spec.template`, Chart',
    description: 'With `"true"`, the pods roll when git changes the data of a ConfigMap or Secret that they read.',
  },
  podConfig: {
    on: 'Workloads in a cluster',
    description: 'Set by the agent for `gitmada.io/restart-on-change`: keyed hashes of the data that the pods have.',
  },
  restarts: {
    on: 'Pod templates in a cluster',
    description: 'Raised by the agent to roll the pods for `gitmada.io/restart-on-change`.',
  },
  sealed: {
    on: 'Objects in a cluster',
    description:
      "Set by the agent on an object with a Chart's generated or encrypted values. The value salts the hashes in the agent's inventory.",
  },
  lineage: {
    on: 'Objects in a cluster',
    description: "Set by the agent to say which of the hub's renders the generated values came from.",
  },
  heartbeat: {
    on: 'Cluster',
    description:
      'The heartbeat period, such as `30s`, and at least `1s`. The agent then reports changes as they come, within its share of pushes, where it would otherwise wait for its slot in the period. Defaults to `8s` with a gateway, and otherwise to a period that fits `Fleet.spec.pushesPerMinute`.',
  },
  timeZone: { on: 'Cluster', description: 'The IANA time zone of its rollout windows. Defaults to UTC.' },
  agentKeys: {
    on: 'Cluster',
    description:
      "The SSH public keys of its agent, one per line. If any are listed, the cluster's reports must be signed.",
  },
  stateRepo: {
    on: 'Cluster',
    description: 'The repository for its work, status and heartbeat refs. Defaults to `Fleet.spec.stateRepo`.',
  },
  move: {
    on: 'Cluster',
    description:
      '`Now` moves it to or from the gateway without waiting for its agent, which may then need its new `--repo` from you.',
  },
  ageRecipients: {
    on: 'Cluster',
    description: 'The age public keys that its Secrets are sealed to, separated by commas.',
  },
  conflictResolution: {
    on: 'Any resource',
    description: "`overwrite` or `abort`. Replaces the policy's `conflictResolution` for this resource.",
  },
  run: {
    on: 'Job, CronJob, Chart',
    description:
      "Any text of 1 to 253 characters. A new value starts a new run and deletes the old run's Jobs. On a Chart, it runs the hooks again.",
  },
  jobScope: {
    on: 'Job, CronJob',
    description:
      'With `EveryCluster`, the Job runs once on every cluster of its placement, including clusters that enter it later.',
  },
  jobHandover: {
    on: 'Job, CronJob',
    description: 'How an unfinished Job leaves a cluster: `Drain` (the default), `Restart` or `Force`.',
  },
  startWithin: {
    on: 'Job, CronJob',
    description:
      'A duration, such as `1h`. A share that has not started by then is `Expired`, and is not placed elsewhere. The time counts from when the hub first saw the run, or, for completions that were moved to another cluster, from when they were moved.',
  },
  cron: { on: 'CronJob', description: 'With `Fleet`, the hub fires the CronJob once for the whole fleet.' },
  share: { on: 'Jobs in a cluster', description: 'Set by the agent to the id of the share that the Job carries out.' },
  substitute: {
    on: 'Override policies, Charts',
    description:
      'With `"true"`, variables such as `${cluster.name}` are filled in. `"false"` says that such text is meant literally.',
  },
  images: {
    on: 'Override policies',
    description: 'With `All`, image overriders also cover init containers, CronJobs and ReplicationControllers.',
  },
  chart: { on: 'Objects rendered by a Chart', description: "Set by the hub to the Chart's `namespace/name`." },
  chartLabels: {
    on: 'Objects rendered by a Chart',
    description: "Set by the hub to the Chart's labels, if it has any.",
  },
  hook: { on: 'Hooks', description: "Set by the hub to the hook's name, without the suffix of its run." },
  deleteHook: { on: 'Objects of Helm delete hooks', description: 'Set by the hub, in place of `helm.sh/hook`.' },
};

/** The agent keeps this finalizer on a Job until the Job's outcome has been pushed to the status branch. */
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
