import type { UserAction } from '../history/history.js';
import { START_TIME } from '../runtime/scheduler.js';
import { filesOf } from './source-files.js';
import { type AppState, type Approval, type Source, homeOf, withSharedPolicies } from './source.js';
import type { World } from './world.js';

export const SOURCE_REF = 'refs/heads/main';

const without = (names: readonly string[], name: string) => names.filter((other) => other !== name);
const including = (names: readonly string[], name: string) => [...without(names, name), name].sort();

/** The simulated user, who edits the source in a clone. So their next push brings back commits that a restore lost. */
export class User {
  /** The intent of each source commit, by commit id. */
  readonly sources = new Map<string, Source>();
  /** The clone's branch, oldest first. */
  #branch: string[] = [];
  #edits = 0;

  constructor(private readonly world: World) {}

  get source(): Source {
    return this.sources.get(this.#branch.at(-1));
  }

  begin(): void {
    const { setup, apps } = this.world.history;
    const first = apps.map((app) => ({ ...app, revision: 'r0' }));
    const outside = setup.stateRepo && setup.outside ? [setup.outside] : [];
    const homes = setup.gateway && { gateway: setup.gateway === 'first', outside, rekeyed: [] };
    this.#commit(withSharedPolicies({ clusters: setup.clusters, drained: [], apps: first, approvals: [], ...homes }));
  }

  /** Commits and pushes an action. Returns false if the action changes nothing. */
  act(action: UserAction): boolean {
    if (action.do === 'force-push') {
      if (this.#branch.length === 1) return false;
      this.#branch = this.#branch.slice(0, Math.max(1, this.#branch.length - action.back));
      this.world.repository.setRef(SOURCE_REF, this.#branch.at(-1));
      return true;
    }
    const next = withSharedPolicies(this.#after(action));
    if (JSON.stringify(next) === JSON.stringify(this.source)) return false;
    this.#commit(next);
    return true;
  }

  /** Fixes the source if it is broken, and force-pushes the clone. */
  pushValidSource(): void {
    if (!this.act({ do: 'fix' })) this.world.repository.setRef(SOURCE_REF, this.#branch.at(-1));
  }

  /** Lists every agent's key again, if a commit has ever removed one. A cluster that left without it joins again. */
  restoreKeys(): void {
    const rekeyed = [...this.sources.values()].flatMap((source) =>
      source.rekeyed.filter((name) => source.clusters.includes(name)),
    );
    const clusters = rekeyed.reduce(including, this.source.clusters);
    if (rekeyed.length > 0) this.#commit({ ...this.source, clusters, rekeyed: [], broken: undefined });
  }

  #after(action: Exclude<UserAction, { do: 'force-push' }>): Source {
    const { source } = this;
    const named = (...names: string[]) => source.apps.filter(({ name }) => names.includes(name));
    const changing = (apps: AppState[], change: Partial<AppState>) => ({
      ...source,
      apps: source.apps.map((app) => (apps.includes(app) ? { ...app, ...change } : app)),
    });
    const target = 'app' in action ? named(action.app) : [];
    const ofKind = (...kinds: string[]) => target.filter(({ kind }) => kinds.includes(kind));
    const approving = (base: Source, approval: Partial<Approval>): Source => {
      const whole = { name: `approval-${++this.#edits}`, apps: [], clusters: [], ...approval };
      return whole.apps.length + whole.clusters.length > 0 ? { ...base, approvals: [...base.approvals, whole] } : base;
    };

    switch (action.do) {
      case 'edit': {
        const bad = (action.bad && ofKind('Deployment').length > 0) || undefined;
        return changing(target, { revision: `r${++this.#edits}`, bad, absent: undefined });
      }
      case 'change-fixed': {
        const changed = changing(target, { revision: `r${++this.#edits}`, fixed: action.to, absent: undefined });
        return approving(changed, action.approved ? { apps: target } : {});
      }
      case 'scale':
        return changing(ofKind('Deployment'), { replicas: action.replicas });
      case 'place': {
        const [owner = target[0]] = named(target[0]?.policy);
        return owner?.kind === 'Namespace' || owner?.unclaimed ? source : changing([owner], { on: action.on });
      }
      case 'override':
        return changing(ofKind('Deployment', 'ConfigMap'), { overriddenOn: action.on });
      case 'use':
        return changing(ofKind('Deployment'), { revision: `r${++this.#edits}`, uses: action.uses });
      case 'add':
        return changing(target, { absent: undefined });
      case 'force':
        return changing(ofKind('Job'), { handover: 'Force' });
      case 'remove': {
        const apps = named(...action.apps);
        return approving(changing(apps, { absent: true }), action.approved ? { apps } : {});
      }
      case 'revert':
        return this.sources.get(this.#branch.at(-2)) ?? source;
      case 'break':
        return { ...source, broken: action.app };
      case 'fix':
        return { ...source, broken: undefined };
      case 'join':
        return { ...source, clusters: including(source.clusters, action.cluster) };
      case 'drain':
        return { ...source, drained: including(source.drained, action.cluster) };
      case 'uncordon':
        return { ...source, drained: without(source.drained, action.cluster) };
      case 'unjoin': {
        const { cluster, how } = action;
        const left = {
          ...source,
          clusters: without(source.clusters, cluster),
          drained: without(source.drained, cluster),
        };
        if (how === 'unapproved') return left;
        return approving(left, { clusters: [cluster], how: how === 'delete' ? undefined : how });
      }
      case 'move':
      case 'remove-key':
      case 'restore-key':
        return this.world.history.setup.gateway ? { ...source, ...this.#accessAfter(action) } : source;
      case 'approve':
        if (action.app) return approving(source, { apps: target });
        return approving(source, action.cluster ? { clusters: [action.cluster] } : { apps: source.apps });
    }
  }

  #accessAfter(action: Extract<UserAction, { do: 'move' | 'remove-key' | 'restore-key' }>): Partial<Source> {
    const { rekeyed, outside } = this.source;
    const { cluster } = action;
    if (action.do !== 'move') return { rekeyed: (action.do === 'remove-key' ? including : without)(rekeyed, cluster) };
    const movesNow = action.now;
    if (!cluster || !this.world.history.setup.stateRepo) return { movesNow, gateway: action.to === 'gateway' };
    return { movesNow, outside: (action.to === 'git' ? including : without)(outside, cluster) };
  }

  #commit(source: Source): void {
    const { repository, history, scheduler } = this.world;
    for (const cluster of source.clusters) this.world.ensureSite(cluster, homeOf(source, cluster));
    const commit = repository.commit(SOURCE_REF, filesOf(source, history.setup), {
      parents: this.#branch.slice(-1),
      time: START_TIME + Math.floor(scheduler.now),
      message: `Change ${this.sources.size}\n`,
    });
    this.sources.set(commit, source);
    this.#branch.push(commit);
  }
}
