import { type App, CLUSTERS, type Home } from '../history/history.js';

export interface AppState extends App {
  /** Unique to each edit. Every object has it in an annotation, and for a Job it also names the run. */
  readonly revision: string;
  /** A Deployment that never becomes healthy. */
  readonly bad?: boolean;
}

export interface Approval {
  readonly name: string;
  readonly apps: readonly App[];
  readonly clusters: readonly string[];
  readonly how?: 'keep' | 'forget';
}

/** The intent of one source commit. The checks use this, and never the product's own reading of the files. */
export interface Source {
  readonly clusters: readonly string[];
  readonly drained: readonly string[];
  readonly apps: readonly AppState[];
  readonly approvals: readonly Approval[];
  /** The Fleet names the gateway, which serves every cluster but those that name the state repository. */
  readonly gateway?: boolean;
  readonly outside?: readonly string[];
  /** Every Cluster has `gitmada.io/move: Now`. */
  readonly movesNow?: boolean;
  /** The clusters that list a key which is not their agent's. */
  readonly rekeyed?: readonly string[];
  /** The app whose file cannot be parsed. */
  readonly broken?: string;
}

const API_VERSIONS = { Deployment: 'apps/v1', Job: 'batch/v1', RoleBinding: 'rbac.authorization.k8s.io/v1' };
const GROUPS = { Deployment: 'apps', Job: 'batch', RoleBinding: 'rbac.authorization.k8s.io' };

export const REVISION = 'example.com/revision';
export const APP = 'example.com/app';
export const USES = 'example.com/uses';
export const OVERRIDE = 'example.com/override';
export const HOOK = 'example.com/hook';

/** Whether this is the Job of a sync hook, or one of its pods. */
export const isHook = ({ metadata }): boolean => metadata.annotations?.[HOOK] !== undefined;
export const hookOf = ({ name }: App): App => ({ name: `${name}-hook`, kind: 'Job' });

export const needsKeys = ({ kind, generates }: App) => kind === 'Secret' || Boolean(generates);
export const apiVersionOf = ({ kind }: App): string => API_VERSIONS[kind] ?? 'v1';
export const namespaceOf = ({ kind, namespace = 'default' }: App) => (kind === 'Namespace' ? undefined : namespace);
export const headOf = (app: App) => ({
  apiVersion: apiVersionOf(app),
  kind: app.kind,
  metadata: { name: app.name, namespace: namespaceOf(app) },
});
export const keyOfApp = (app: App) => `${GROUPS[app.kind] ?? ''}/${app.kind}/${namespaceOf(app) ?? ''}/${app.name}`;

/** The app of this name, or undefined if the source does not currently have it. */
export const appIn = (source: Source, name: string) => source.apps.find((app) => app.name === name && !app.absent);

export const homeOf = ({ gateway, outside }: Source, cluster: string): Home =>
  gateway && !outside?.includes(cluster) ? 'gateway' : 'git';

/** The clusters that an app's policy names, in the order of its terms. */
export const namedBy = ({ on = CLUSTERS }: App) => on;

/** The clusters that an app's policy allows. Only a workload with replicas can use overflow terms. */
export function placementOf(source: Source, app: App): string[] {
  const named = app.terms === 'overflow' && app.replicas === undefined ? namedBy(app).slice(0, 1) : namedBy(app);
  return app.unclaimed ? [] : source.clusters.filter((name) => named.includes(name));
}

/** Whether the scheduler chooses among the app's clusters, so that an eviction can move the app. */
export const isMovable = ({ divided, terms }: App) => Boolean(divided) || terms === 'ordered';

export const propagates = ({ propagateDeps, appFailover }: App) => Boolean(propagateDeps || appFailover);

/** The value of the annotation that the app's override adds on this cluster. Undefined if it has no override there. */
export const overrideOn = (app: App, cluster: string) =>
  app.overriddenOn?.includes(cluster) ? (app.overrideUses ?? 'yes') : undefined;

export const usesOn = (user: App, name: string, cluster: string) =>
  Boolean(user.uses?.includes(name)) || overrideOn(user, cluster) === name;

/** Whether a live object or a Work's manifest refers to the app of this name. */
export const refersTo = ({ metadata: { annotations } }, name: string): boolean =>
  annotations?.[USES]?.split(' ').includes(name) || annotations?.[OVERRIDE] === name;

/** The Deployments that would propagate this app to the cluster as their dependency. */
export const parentsOf = (source: Source, name: string, cluster: string) =>
  source.apps.filter((app) => !app.absent && propagates(app) && usesOn(app, name, cluster));

export type Wanted = 'yes' | 'no' | 'maybe';

export const strongest = (answers: readonly Wanted[]): Wanted =>
  answers.includes('yes') ? 'yes' : answers.includes('maybe') ? 'maybe' : 'no';

export function policyWants(source: Source, app: App, cluster: string): Wanted {
  if (!placementOf(source, app).includes(cluster)) return 'no';
  return isMovable(app) || (app.kind !== 'Namespace' && source.drained.includes(cluster)) ? 'maybe' : 'yes';
}

/** Whether a cluster should have an app. `maybe` means that it depends on the scheduler, or on earlier decisions. */
export function wants(source: Source, name: string, cluster: string): Wanted {
  const app = appIn(source, name);
  if (!app) return 'no';
  return strongest([app, ...parentsOf(source, name, cluster)].map((each) => policyWants(source, each, cluster)));
}

/** Copies the placement of each policy's owner to the other apps that the policy selects. */
export function withSharedPolicies(source: Source): Source {
  const shared = (app: AppState) => {
    const owner = source.apps.find(({ name }) => name === app.policy);
    return owner ? { ...app, on: owner.on, terms: owner.terms, failover: owner.failover } : app;
  };
  return { ...source, apps: source.apps.map(shared) };
}
