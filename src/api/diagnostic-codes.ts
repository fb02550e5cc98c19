/**
 * Every code that an error or a warning can carry, with what it means and what to do. The reference in the manual is
 * generated from this table. Users' scripts match on the codes, so never rename one.
 */
export const DIAGNOSTIC_CODES = {
  // Reading files
  BrokenLink: 'A symbolic link leads to no file, so fix the link or list it in .gitmadaignore.',
  ConflictMarker: 'A file holds a git merge conflict marker, so resolve the conflict and commit again.',
  EncryptedFile:
    'A file is encrypted as a whole (Ansible Vault, age or PGP), so decrypt it or list it in .gitmadaignore.',
  FileTooLarge: 'A file or a downloaded chart is larger than 16 MiB, so split it or list it in .gitmadaignore.',
  InvalidEncoding: 'A file is neither UTF-8 nor UTF-16 with a byte order mark, so save it as UTF-8.',
  InvalidPath:
    'A file that Helm or Kustomize needs has a name that cannot safely be written to disk, so rename the file.',
  LfsPointer: 'A file is only a Git LFS pointer, so commit its content without LFS or list it in .gitmadaignore.',
  LinkLeavesSource: 'A symbolic link leads out of the source folder, so replace the link with a copy of its target.',
  LinkToFolder: 'A symbolic link leads to a folder and is not followed, so replace the link with the folder.',
  MissingBranch: 'The repository has no source branch of the given name, so push the branch or correct --branch.',
  MissingPath:
    "The folder named by --path or by an entry of the Fleet's spec.sources does not exist, so correct the path.",
  NotRead:
    "A Cluster, policy or other fleet object lies unused in a chart's or a kustomization's folder, so move the file or list it in the kustomization.",
  SourceTooLarge:
    'The files of the source are over a size limit, so move the largest to another repository or to Git LFS.',
  Submodule: "A submodule's files are not part of the commit, so copy them into the repository.",
  TooManyFiles:
    'The source has more than 200,000 files, so keep the manifests in a folder of their own and name that folder.',
  UnreadableFile: 'A file could not be read, so check its permissions and the cause that the message gives.',
  UnreadableTree:
    'The source commit is too large or malformed and cannot be read, so remove what the message names and commit again.',

  // YAML
  CrdNotApplied: "A CRD in a chart's crds/ folder differs from another definition of it, so set skipCRDs on one Chart.",
  DuplicateKey: 'A mapping has the same key twice, so remove one of the two.',
  InvalidYaml: 'A file is not valid YAML or JSON, so fix the syntax at the line given.',
  MissingSeparator: 'Two objects are written in one YAML document, so put --- between them.',
  NotAnObject:
    'A document in a manifest file is not a Kubernetes object, so give it apiVersion, kind and metadata or remove it.',
  TooDeeplyNested: "YAML values or a chart's dependencies nest too deeply, so flatten them.",
  TooManyAliases: 'The YAML aliases of a file expand to more than 8 MiB, so use fewer aliases.',
  TooManyValues: 'A file holds too many lines, values or documents, so split it up.',

  // Fields of one object
  GenerateName: 'An object has metadata.generateName and no name to track it by, so set metadata.name.',
  InvalidAnnotation:
    'An annotation has a bad key or value, or is on a kind that does not read it, so correct or remove it.',
  InvalidApiVersion: 'An apiVersion is malformed, so write "v1" or GROUP/VERSION.',
  InvalidKind: 'A kind is malformed, so write it as Kubernetes does, such as Deployment.',
  InvalidLabel: "A label's key or value breaks Kubernetes' rules for labels, so change it as the message says.",
  InvalidName: 'A name is too long or has characters that are not allowed there, so rename it.',
  InvalidSchedule: 'A cron schedule cannot be parsed or never fires, so write five fields as a CronJob takes them.',
  InvalidTimeZone: 'A time zone is not known, so use an IANA name such as Europe/Berlin.',
  InvalidValue: 'A field has a value that is not allowed, so use one that the message offers.',
  MissingField: 'A required field is missing, so add it.',
  NeverPropagated:
    'An Event or a Lease belongs to one cluster and is never sent anywhere, so remove it from the source.',
  NoEffect: 'A field is accepted but changes nothing, so remove it or change it as the message says.',
  NotImplemented: 'gitmada does not implement this Karmada kind or field, so remove it.',
  UnknownApiVersion: 'The kind does not exist in this API group or version, so correct the apiVersion.',
  UnknownField: 'An object has a field that its kind does not define, so correct the spelling or remove the field.',
  UnknownKind: 'The API group has no such kind, so correct the kind or the apiVersion.',
  WrongType: 'A field has the wrong type, such as a number where a string is needed, so quote or rewrite the value.',

  // Objects that contradict or miss each other
  AmbiguousTarget:
    "A CronFederatedHPA's target matches objects in several API groups, so add apiVersion to scaleTargetRef.",
  DependencyCycle: 'Objects wait for each other in a cycle, so remove one of the dependencies that the message lists.',
  DependencyInLaterStage:
    'A Rollout reaches a dependent before the clusters of its dependency, so change the stages or the selectors.',
  DependencyNotPlaced: 'A dependency is placed on no cluster, so select it in a policy or remove it from depends-on.',
  OrderIgnored:
    "A sync wave or an entry of cli-utils' depends-on cannot be followed and is ignored, so correct it as the message says.",
  UnknownDependency: 'gitmada.io/depends-on names something that is not in the source, so correct or remove the entry.',
  DuplicateClusterId: 'Two Clusters have the same spec.id, so give each its own.',
  DuplicateFleet: 'The source has more than one Fleet, so merge them into one.',
  DuplicateResource: 'One object is defined twice for the same cluster, so remove or rename one definition.',
  DuplicateRule: 'Two ResourceInterpreterCustomizations define the same operation for one kind, so remove one.',
  DuplicateVariable: 'A container defines an environment variable twice and the last value wins, so remove the other.',
  KindCaseMismatch: 'Two kinds of one API group differ only in letter case, so spell them alike.',
  LabelCase:
    'Clusters or selectors spell one label value in different letter cases, which do not match, so spell them alike.',
  NotEnforced: 'A FederatedResourceQuota has only spec.overall, which limits nothing, so add staticAssignments.',
  UnknownCluster:
    'A policy or a quota names a cluster that is not in the source, so correct the name or add the Cluster.',
  UnknownWorkload:
    'A WorkloadRebalancer or a CronFederatedHPA names a workload that is not in the source, so correct or remove the reference.',
  UnmatchedPointer:
    'A pointer in gitmada.io/ignore-fields matches no field but is close to one that does, so check its spelling.',

  // Kustomize and Helm
  BuildFailed:
    'Helm or Kustomize could not be run to its end, so check the memory and the temporary folder of the machine.',
  BuildTimedOut:
    'Helm or Kustomize was stopped at its time limit and is tried again later, so split the build if this repeats.',
  ChartUnavailable:
    "A chart cannot be downloaded and is tried again later, so check the Chart's repository, name and version.",
  HelmFailed: 'Helm cannot render a chart, so fix the template or the values that the message names.',
  HookFailed:
    "A hook's Job failed and halts the change on those clusters, so push a fix or change gitmada.io/run to try again.",
  HookNotRun:
    'An object is a Helm or Argo CD hook for an event that gitmada never runs, so remove that annotation if the object should be applied.',
  IgnoredDependency:
    "A chart's dependency is in its charts/ folder, but git ignores it and the hub will not get it, so commit it with git add --force.",
  InvalidArchive: 'A chart archive is damaged or unpacks to more than 100 MiB, so replace the archive.',
  InvalidKustomization:
    'A kustomization is misnamed, duplicated, or lists a folder that it cannot use, so change it as the message says.',
  KustomizationCycle: 'A kustomization includes itself or nests too deeply, so remove the entry that closes the loop.',
  KustomizeFailed: 'Kustomize cannot build a kustomization, so fix the error that the message quotes.',
  LeavesSource:
    'A kustomization or a chart dependency refers to a URL or a path outside the source, so copy those files into the source.',
  MissingFile:
    'A kustomization or a Chart names a file that is not in the source, so commit the file or correct the path.',
  MissingProgram: 'The source needs helm or kustomize, which is not on PATH, so install that program.',
  NotAllowed:
    'A build uses something that gitmada forbids, such as a Kustomize plugin or a policy inside a chart, so commit plain manifests for it.',
  OutputTooLarge: 'Helm or Kustomize wrote more than 64 MiB, so split what it builds.',
  LookupNotFound:
    "A chart's `lookup` asks for an object outside its release and finds nothing, so check that the chart copies no value from it.",
  SchemaSkipped:
    "A chart's values schema refers to a URL or another file and is not applied, so check the values yourself.",
  UnpinnedDependency:
    'A chart dependency has no exact version or no usable repository, so pin it in Chart.lock or commit it in charts/.',
  UnstableOutput:
    'Which objects, keys or list items a chart renders is random or depends on the clock, so set the value that fixes it.',
  EncryptedValueReadable:
    'An encrypted value sets a field that the hub needs to read, such as replicas, so move it to a file that is not encrypted.',
  RenderedWithStandIns:
    "Without the hub's key a Chart is rendered with stand-ins for its encrypted values, so the hub's result may differ.",
  UnusedKustomization:
    "A kustomization is not built because the Fleet's spec.sources omits it, so add it there or to .gitmadaignore.",

  // Secrets
  AdoptionFailed:
    'The hub cannot take over the generated values that a cluster already has, so fix the cause that the message names.',
  CiphertextGone:
    'A Secret must be sealed again but the source no longer has its values, so let the waiting change through or revert it.',
  EncryptedField:
    "SOPS encrypted a manifest's field other than a Secret's values, or a Chart's value that becomes a name or a key, so leave that unencrypted.",
  InlineCredential:
    "A Notifier's URL, token or signing key is written in its manifest, so move it to a SOPS Secret or a file of the hub.",
  InvalidNotifierSecret:
    "A Notifier's Secret is missing, not encrypted, of another type or without a needed key, so change it as the message says.",
  InvalidRecipient:
    "A Cluster's gitmada.io/age-recipients holds a key that cannot be encrypted to, so replace that key.",
  MissingAgeKey:
    'None of the hub\'s age keys opens a SOPS file, so add the hub\'s recipient and run "sops updatekeys".',
  NoRecipient:
    'A Secret is held back from a cluster that has no key to seal it to, so annotate the Cluster with gitmada.io/age-recipients.',
  PlainSecret: 'A Secret is readable by everyone who can read the source repository, so encrypt it with SOPS and age.',
  SealsPending: 'The hub seals a limited number of Secrets in each step and more are waiting, which needs no action.',
  SealsTooLarge:
    'The sealed copies of a Secret would take too much room, so make the Secret smaller or send it to fewer clusters.',
  SopsTampered:
    'A SOPS file was edited or merged after it was encrypted, so restore it and change it with "sops edit".',
  StaleSeal:
    "A Secret stays sealed to a cluster's old keys because it cannot be sealed again, so fix the cause that the message gives.",
  StrayEncryptedValue:
    "An encrypted value is somewhere other than a Secret's data in an intact SOPS file, so commit it as such a Secret.",
  UnsupportedSopsKeys: 'A SOPS file has no age, KMS or Vault key, so add one and run "sops updatekeys".',
  SopsKeyUnavailable: 'The hub could not decrypt a SOPS file through its KMS or Vault, and keeps trying.',

  // Policies and scheduling
  MissingOverride:
    "A policy's dependentOverrides names an override policy that is not in the source, so add it or remove the entry.",
  MissingPriorityClass:
    "A policy's schedulePriority names a PriorityClass that is not in the source, so add that PriorityClass.",
  LazyActivation:
    'A policy with activationPreference: Lazy takes effect only when the resource changes, so edit the resource to apply it now.',
  NoClusterFit:
    "No cluster passes a policy's affinity, tolerations and other filters, so relax the one that the message names or add a cluster. Running replicas stay until their deletion is approved.",
  NoPolicy:
    'A placed resource is no longer selected by any policy and stays as it is, so select it again or remove it from the source.',
  NotConverged:
    'A decision was still changing after its last round, so look for conflicting workloadAffinity rules or an unstable Lua rule if this lasts.',
  NotPlaced:
    'No policy selects a resource and no cluster gets it, so add a PropagationPolicy or a ClusterPropagationPolicy.',
  OtherScheduler: 'A policy names a scheduler other than default-scheduler, so remove its schedulerName.',
  SchedulerError:
    "A policy's spreadConstraints cannot be met by the clusters that fit, so relax the constraints or add clusters.",
  SelectsNothing: 'A selector of a policy, a Rollout or a Notifier matches nothing, so correct or remove the selector.',
  SpreadIgnored: 'Static weights ignore spreadConstraints, so remove the constraints or divide by dynamicWeight.',
  TolerationTooShort:
    'A toleration is shorter than the heartbeat period and failover will take longer than it says, so shorten gitmada.io/heartbeat or raise tolerationSeconds.',
  Unschedulable:
    "The clusters that fit cannot take all of a workload's replicas, so add capacity, or lower the replicas or their requests.",

  // Overrides, Lua rules and rendering
  ImagesNotCovered:
    'A registry override misses init containers or CronJobs, so annotate the policy with gitmada.io/images: All.',
  InterpreterFailed:
    "A resource's replicas or dependencies could not be read and its Works stay as they are, so fix the field or the Lua rule that the message names.",
  InvalidScript: 'A Lua rule does not compile or does not define its function, so fix the script at the line given.',
  NotSubstituted:
    'An override holds ${cluster...} variables that are not filled in, so annotate the policy with gitmada.io/substitute: "true".',
  ObjectTooLarge:
    'A rendered object is too large or too deeply nested for an agent or an API server, so split or flatten it.',
  OverrideFailed:
    'An overrider cannot be applied to a resource and its Work stays as it is, so fix the overrider that the message names.',
  RenderFailed:
    "A resource's Work could not be rendered and stays as it is, so fix the field or the Lua rule that the message names.",
  UnknownVariable:
    'An override uses a ${cluster...} variable that does not exist or is not allowed there, so correct the variable.',
  WorksTooLarge:
    'The Works of the fleet would take too much room, so make the named resource smaller or give it fewer per-cluster differences.',

  // Deletions and departures
  ClusterLeaving:
    'A cluster has left the source but the hub still tracks its objects, so wait for its agent or run "gitmada unjoin" as the message says.',
  HeldDeletion: 'A deletion needs approval, so run "gitmada approve" and commit the result, or revert the change.',
  InUse:
    'A removed resource stays on a cluster while another resource there uses it, so remove that other resource or restore this one.',

  // Jobs and CronJobs
  DuplicatedRuns:
    'A policy would run each tick of a fleet CronJob on several clusters, so make it Divided or annotate the CronJob with gitmada.io/job-scope: EveryCluster.',
  ImmutableJob:
    'A Job was edited in a field that cannot change within a run, so revert the edit or change gitmada.io/run to start a new run.',
  InvalidCronJob: "A fleet CronJob's name or spec is not valid, so fix the field that the message names.",
  JobAlreadyRan:
    'A Job came back to the source after its run had ended and does not run again, so change gitmada.io/run to start a new run.',
  JobLost:
    "A Job's progress on some cluster is unknown and that share is not run again, so annotate it with gitmada.io/job-handover: Force if running the rest twice is safe.",
  JobNameClash: 'A Job in the source is named like a run of a fleet CronJob, so rename the Job or the CronJob.',
  JobNotRerun:
    'A Job changed only for some clusters, which starts no new run, so change gitmada.io/run to run it again everywhere.',
  JobNotSuspended: 'A suspended Job gets no new share but its started shares run on, so wait for those to finish.',
  JobSealed:
    'A recovered ledger cannot tell where a Job has run and gives it to no further cluster, so change gitmada.io/run to start a new run.',
  NeverFires: "A fleet CronJob's schedule names no day in the next five years, so correct the schedule.",
  OverrideSkipsRuns:
    'An override selects a fleet CronJob, but clusters get only its Jobs, so select the Job of the same name.',

  // Rollouts and scaling
  CannotScale:
    'A CronFederatedHPA targets a workload whose replicas cannot be set, so correct the target or add a Lua rule for its kind.',
  RolloutHalted:
    'A Rollout has stopped because an updated cluster is not healthy, so commit a fix or revert the change.',
  RolloutsOverlap:
    'Two Rollouts select one resource, which follows only the first by name, so narrow one of their selectors.',

  // The hub and the git host
  GatewayNotServed:
    'The Fleet has spec.gateway and the running hub serves no gateway, so start the hub with --gateway.',
  GatewayNeedsKeys:
    'A Cluster of the gateway lists no key and its agent cannot sign in, so add the annotation gitmada.io/agent-keys.',
  GatewayNotEncrypted:
    "The Fleet's spec.gateway is plain http and others can read what clusters are sent, so use https.",
  GatewayUnreachable:
    "The hub cannot reach itself at the Fleet's spec.gateway and may not fail a dead cluster over, so check the Ingress and the hub's way to it.",
  GatewayUnused: 'The hub serves a gateway that the Fleet does not name, so set spec.gateway or remove --gateway.',
  LedgerUnreadable:
    'The next ledger could not be read back and was not pushed, so revert the last change or make the source smaller.',
  LeftoverRef: 'The git host refused to delete a ref of a cluster that has left or moved, so delete the ref by hand.',
  MoveRepoDown:
    'The hub cannot read a repository that clusters are moving to or from, so check that git host and the credentials for it.',
  PushBudgetSpent:
    'A decision has waited over 30 s for a push, so raise `Fleet.spec.pushesPerMinute` if the git host takes more.',
  PushRefused: "The git host refused a push by the hub, so check the hub's write access and the host's branch rules.",
  PushStalled: 'A state repository does not answer a push and its clusters get no changes, so check that git host.',
  ReportRefused:
    "The git host refuses one cluster's report, so remove the cause from that cluster or allow it on the host.",
  PushesFailing:
    "A state repository takes no pushes and failover is paused for its clusters, so check that git host and the hub's write access.",
  ReplayedCommit:
    "A cluster's status or heartbeat ref went back to an earlier commit and is ignored, so check who can write to the repository.",
  SourceRefused:
    'The newest source commit has errors and the fleet stays on the last good one, so fix the errors listed with this one.',
  StateRepoDown:
    'A state repository cannot be read and its clusters get no changes, so check that git host and the credentials for it.',
  TwoActiveHubs:
    'Two hubs serve the gateway at once and failover is paused, so give both the same --lease or stop one of them.',
  UnreadableReport:
    "A cluster's status branch is unreadable or not correctly signed and is ignored, so check that cluster's agent and its keys.",
  UntrustedSource:
    'The source commit is not signed by one of --source-signers, so push a commit that one of them has signed.',
  WorkRefused: "An agent refuses its cluster's work branch, so fix the cause that the message quotes from the agent.",

  // Moving from another tool
  ImportHeld:
    'What "gitmada import" wrote would deploy something else than the old tool did, so finish it and then uncomment its entry in fleet.yaml.',
  MissingSources:
    'Several overlays define the same objects and the Fleet has no spec.sources, so add the lines that the message gives.',
  NotConverted: '"gitmada import" left something out, or it will behave differently, so do what the message says.',
  OtherToolObject:
    'The source has an object or fleet.yaml that only Flux, Argo CD or Fleet acts on, so convert it with "gitmada import".',
} as const satisfies Record<string, string>;

export type DiagnosticCode = keyof typeof DIAGNOSTIC_CODES;
