import { PossibleGatewayError } from '../../agent/gateway/errors.js';
import { openAgentRemote } from '../../agent/gateway/open.js';
import type { RepoRecord } from '../../agent/move/repo-record.js';
import { formatDiagnostic, hasErrors } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { GATEWAY_REPO, stateRepoOf } from '../../api/protocol/cluster-access.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { Source } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import type { RepoFlags } from '../../fleet/credentials/flags.js';
import { type Remotes, remoteFrom, remotesFrom } from '../../fleet/credentials/remotes.js';
import { FleetReader } from '../../fleet/fleet-reader.js';
import { FleetContext } from '../../fleet/load-context.js';
import type { StateBranch } from '../../fleet/state-branch-reader.js';
import { GitError } from '../../git/errors.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { isUnreadable } from '../../state/format.js';
import { HEARTBEAT_REFS, LEDGER_REF, heartbeatRef, statusRef, workRef } from '../../state/refs.js';
import type { CommitKeys } from '../../state/trust.js';
import { type WorkSnapshot, readWorkCommit } from '../../state/work-branch.js';
import { type MoveWait, moveWaits } from '../../status/features/moves.js';
import { type Finding, failure, ok, warning } from './finding.js';
import { gitFailure } from './git-access.js';

export interface DoctorFlags extends RepoFlags {
  readonly committerName?: string;
  readonly committerEmail?: string;
  readonly cluster?: string;
  readonly branch: string;
  readonly path: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly systemNamespace: string;
  readonly lease?: { readonly namespace: string; readonly name: string };
  readonly signingKey?: string;
  readonly hubKeys?: string;
  readonly ageKeyFile?: string;
  readonly notifierDir?: string;
  readonly interval: number;
  readonly probeBranch?: boolean;
}

function signInFailure({ reason, message }: GitError): Finding {
  const fix =
    reason === 'Unauthorized'
      ? 'Push the Cluster that "gitmada join" wrote, and run its install script. Then run doctor for the hub.'
      : 'Run doctor for the hub. If that finds nothing, check the proxies between this site and the gateway.';
  return failure('gateway.sign-in', message, fix);
}

/**
 * Everything that doctor could read from the repositories, and the findings from reading them. An agent's `--repo` may
 * be a state repository, which holds only work, status and heartbeat refs. `source` and `ledger` are then absent.
 */
export class Inspection {
  readonly findings: Finding[] = [];
  readonly store = new ObjectStore();
  /** The git repositories that could be read, among those that this hub or agent pushes to. */
  readonly writableRepos: Remote[] = [];
  /** The tips of the ledger, work, status and heartbeat refs that the checks need. Their commits are in `store`. */
  readonly tips = new Map<string, Oid>();
  /** The source's Clusters, by the URL of their state repository. Those of the gateway are left out. */
  readonly clustersByRepo = new Map<string, Cluster[]>();
  source?: Source;
  ledger?: Ledger;
  stateBranch?: StateBranch;
  moves: readonly MoveWait[] = [];
  work?: WorkSnapshot;
  /** For an agent: its state repository, if that is a gateway, or does not answer and is given no git credential. */
  gateway?: Remote;

  private constructor(
    readonly flags: DoctorFlags,
    private readonly remotes: Remotes,
  ) {}

  /** `record` is where the cluster says that its agent last found its work branch. */
  static async of(flags: DoctorFlags, signing: CommitKeys['signing'], record?: RepoRecord): Promise<Inspection> {
    const { cluster } = flags;
    const remotes =
      cluster === undefined
        ? remotesFrom(flags)
        : remotesFrom(flags, process.env, undefined, (url, options) =>
            openAgentRemote(url, { ...options, cluster, signing }),
          );
    const inspection = new Inspection(flags, remotes);
    // An agent follows a move by itself, and keeps its old `--repo`.
    const hasMoved = record?.flag === remotes.main.url && record.url !== record.flag;
    if (hasMoved) await inspection.#readMoved(record.url);
    else await inspection.#attempt(remotes.main, () => inspection.#read());
    return inspection;
  }

  /** The repository of `--repo`. */
  get main(): Remote {
    return this.remotes.main;
  }

  /** The Cluster that `--cluster` names, if the source could be read and has it. */
  get cluster(): Cluster | undefined {
    return this.source?.clusters.find(({ name }) => name === this.flags.cluster);
  }

  /** The Fleet's gateway. Once that is removed, the one that clusters have still to move off. */
  get gatewayUrl(): string | undefined {
    const members = [...(this.ledger?.members.values() ?? [])];
    return this.source?.fleet.gateway ?? members.find(({ gatewayUrl }) => gatewayUrl)?.gatewayUrl;
  }

  /** Whether this hub or agent writes heartbeats, their probe or the record of notifications to the repository. */
  needsCustomRefs(remote: Remote): boolean {
    const { source } = this;
    return (
      source?.fleet.gateway === undefined || this.clustersByRepo.has(remote.url) || Boolean(source.notifiers?.length)
    );
  }

  async #attempt(remote: Remote, work: () => Promise<void> | void): Promise<void> {
    let failed: GitError | undefined;
    try {
      await work();
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      failed = error;
    }
    // A gateway that cannot be reached has not said that it is one, and that is when its checks are needed most.
    const isGateway = remote.gateway !== undefined || failed instanceof PossibleGatewayError;
    if (isGateway) this.gateway = remote;
    if (failed) this.findings.push(isGateway ? signInFailure(failed) : gitFailure('git.read', failed));
  }

  async #read(): Promise<void> {
    const { main } = this.remotes;
    const { cluster, branch } = this.flags;
    const sourceRef = `refs/heads/${branch}`;
    await this.#fetch(main, [LEDGER_REF]);
    // An agent's `--repo` may be a state repository, whose main branch holds only a README. So for an agent, read the
    // source only if the ledger is in the same repository.
    if (cluster === undefined || this.tips.has(LEDGER_REF)) await this.#readSource(sourceRef);
    if (!main.gateway) this.findings.push(ok('git.read', `${main.url} can be read.`));

    for (const stateRepo of this.#openStateRepos()) await this.#attempt(stateRepo, () => this.#readState(stateRepo));
  }

  async #readMoved(url: string): Promise<void> {
    const stateRepo = this.#open(url, true);
    if (stateRepo) await this.#attempt(stateRepo, () => this.#readState(stateRepo));
  }

  /** A cluster that is moving is served by its old repository until the hub switches it. */
  #stateRepoOf(cluster: Cluster, { fleet }: Source): string | undefined {
    const member = this.ledger?.members.get(cluster.name);
    return member?.move ? member.stateRepo : stateRepoOf(cluster, fleet);
  }

  /** `--repo`, unless the source says where this agent's branches are. If that is the gateway, then the gateway. */
  #firstRepos(): Remote[] {
    const { source, cluster } = this;
    if (!source || !cluster) return [this.main];
    const gateway = this.gatewayUrl;
    return gateway && this.#stateRepoOf(cluster, source) === GATEWAY_REPO ? [this.remotes.open(gateway)] : [];
  }

  /** Fills `clustersByRepo`, and returns the state repositories that this hub or agent uses. */
  #openStateRepos(): Set<Remote> {
    const { main, source } = this;
    const { cluster } = this.flags;
    const ours = new Set(this.#firstRepos());
    if (!source) return ours;
    const reported = new Set<string | undefined>();
    for (const each of source.clusters) {
      const url = this.#stateRepoOf(each, source);
      if (url === GATEWAY_REPO) continue;
      const isOurs = cluster === undefined || cluster === each.name;
      const stateRepo = url === undefined ? main : this.#open(url, isOurs && !reported.has(url));
      if (!stateRepo && isOurs) reported.add(url);
      if (!stateRepo) continue;
      ensure(this.clustersByRepo, stateRepo.url, (): Cluster[] => []).push(each);
      if (isOurs) ours.add(stateRepo);
    }
    return ours;
  }

  #open(url: string, reportFailure: boolean): Remote | undefined {
    try {
      return this.remotes.open(url);
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      if (reportFailure) this.findings.push(gitFailure('git.read', error));
      return undefined;
    }
  }

  async #fetch(remote: Remote, names: readonly string[]): Promise<void> {
    const refs = await remote.listRefs(names);
    await remote.fetch(this.store, { wants: [...refs.values()], haves: [] });
    for (const [ref, tip] of refs) this.tips.set(ref, tip);
  }

  async #readSource(sourceRef: string): Promise<void> {
    const { path, cluster } = this.flags;
    const reader = new FleetReader(remoteFrom(this.flags));
    const state = await reader.read([sourceRef]);
    const { refs, ledger, ledgerError } = state;
    this.ledger = ledger;
    this.stateBranch = reader.stateBranch;
    if (ledger) this.moves = moveWaits(ledger, state.reports);
    if (ledgerError) {
      const fix =
        ledgerError.reason === 'NewerFormat'
          ? 'Upgrade gitmada.'
          : 'Restore the ledger branch, or run "gitmada hub --recover".';
      this.findings.push(failure('ledger', `The ledger cannot be read: ${ledgerError.message}`, fix));
    }
    const tip = refs.get(sourceRef);
    // An agent has no --branch or --path, so check it against the source that the ledger points to.
    const read =
      cluster === undefined && tip !== undefined
        ? await reader.sourceAt(tip, path, new FleetContext(state, Date.now()))
        : undefined;
    this.source = (read?.pinned ?? (ledger?.source && (await reader.source(ledger.source)).pinned))?.source;
    this.#checkSource(read);
  }

  /** `read` is the tip of the source branch. It is undefined if there is no such branch, and for an agent. */
  #checkSource(read: Awaited<ReturnType<FleetReader['sourceAt']>> | undefined): void {
    const { branch, cluster } = this.flags;
    if (cluster !== undefined) {
      if (!this.source || this.cluster) return;
      this.findings.push(
        failure('source', `The source has no Cluster ${cluster}.`, 'Check --cluster, or run "gitmada join".'),
      );
    } else if (!read) {
      this.findings.push(failure('source', `There is no branch "${branch}".`, 'Push the source, or check --branch.'));
    } else if (!read.pinned) {
      const [first = ''] = read.diagnostics.filter((each) => hasErrors([each])).map((each) => formatDiagnostic(each));
      this.findings.push(failure('source', `The tip of ${branch} is refused: ${first}`, 'Run "gitmada validate".'));
    }
  }

  async #readState(stateRepo: Remote): Promise<void> {
    const { cluster } = this.flags;
    const names =
      cluster === undefined ? [HEARTBEAT_REFS] : [workRef, statusRef, heartbeatRef].map((of) => of(cluster));
    await this.#fetch(stateRepo, names);
    if (!stateRepo.gateway) this.writableRepos.push(stateRepo);
    if (stateRepo.gateway) this.findings.push(ok('gateway.sign-in', `${stateRepo.url} takes the signing key.`));
    else if (stateRepo !== this.remotes.main)
      this.findings.push(ok('git.read', `The state repository ${stateRepo.url} can be read.`));
    if (cluster === undefined) return;
    if (stateRepo !== this.remotes.main) {
      const message = `The branches of ${cluster} are not in --repo.`;
      this.findings.push(warning('work', message, `The agent needs --repo ${stateRepo.url}.`));
    }
    this.findings.push(this.#readWork(stateRepo, cluster));
  }

  #readWork(stateRepo: Remote, cluster: string): Finding {
    const tip = this.tips.get(workRef(cluster));
    if (tip === undefined) {
      const fix = `Check that the hub has run, that a Cluster is named ${cluster}, and that this is its gateway or state repository.`;
      return failure('work', `${stateRepo.url} has no ${workRef(cluster)}.`, fix);
    }
    try {
      this.work = readWorkCommit(this.store, tip);
      return ok('work', `The work branch can be read. Works on it: ${this.work.works.size}.`);
    } catch (error) {
      if (!isUnreadable(error)) throw error;
      const fix = error.reason === 'NewerFormat' ? 'Upgrade the agent.' : 'Run the hub, which repairs the branch.';
      return failure('work', `The work branch cannot be read: ${error.message}`, fix);
    }
  }
}
