import { formatDiagnostic, hasErrors } from '../../api/diagnostics.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { stateRepoOf } from '../../api/protocol/cluster-access.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { Source } from '../../api/source/source.js';
import type { CommitterFlags } from '../../cli/committer-flags.js';
import { type Remotes, remoteFrom, remotesFrom } from '../../cli/environment.js';
import type { RepoFlags } from '../../fleet/credentials/flags.js';
import { FleetReader } from '../../fleet/fleet-reader.js';
import { GitError } from '../../git/errors.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { StateError } from '../../state/format.js';
import { HEARTBEAT_REFS, LEDGER_REF, heartbeatRef, statusRef, workRef } from '../../state/refs.js';
import { type WorkSnapshot, readWorkCommit } from '../../state/work-branch.js';
import { type Finding, failure, ok, warning } from './finding.js';
import { gitFailure } from './git-access.js';

export interface DoctorFlags extends RepoFlags, CommitterFlags {
  readonly cluster?: string;
  readonly branch: string;
  readonly path: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly systemNamespace: string;
  readonly signingKey?: string;
  readonly hubKeys?: string;
  readonly ageKeyFile?: string;
  readonly interval: number;
  readonly probeBranch?: boolean;
  readonly output: string;
}

/** What the repositories show. An agent's repository may hold neither source nor ledger. */
export class Inspection {
  readonly findings: Finding[] = [];
  readonly store = new ObjectStore();
  /** The repositories that answered, and that this role writes to. */
  readonly writableRepos: Remote[] = [];
  /** The ledger, and the work, status and heartbeat refs that the checks look at. The store has their commits. */
  readonly tips = new Map<string, Oid>();
  /** The source's Clusters, by the URL of their state repository. */
  readonly clustersByRepo = new Map<string, Cluster[]>();
  source?: Source;
  ledger?: Ledger;
  work?: WorkSnapshot;

  private constructor(
    readonly flags: DoctorFlags,
    private readonly remotes: Remotes,
  ) {}

  static async of(flags: DoctorFlags): Promise<Inspection> {
    const exam = new Inspection(flags, remotesFrom(flags));
    await exam.#attempt(() => exam.#read());
    return exam;
  }

  /** That of `--repo`. */
  get main(): Remote {
    return this.remotes.main;
  }

  /** That of `--cluster`, if the source is at hand and has it. */
  get cluster(): Cluster | undefined {
    return this.source?.clusters.find(({ name }) => name === this.flags.cluster);
  }

  async #attempt(work: () => Promise<void> | void): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      this.findings.push(gitFailure('git.read', error));
    }
  }

  async #read(): Promise<void> {
    const { main } = this.remotes;
    const { cluster, branch } = this.flags;
    const sourceRef = `refs/heads/${branch}`;
    await this.#fetch(main, [LEDGER_REF]);
    // A state repository may have a first branch with a README, which is no source.
    if (cluster === undefined || this.tips.has(LEDGER_REF)) await this.#readSource(sourceRef);
    this.findings.push(ok('git.read', `${main.url} can be read.`));

    const homes = new Set<Remote>(cluster === undefined || !this.cluster ? [main] : []);
    const unopened = new Set<string | undefined>();
    for (const each of this.source?.clusters ?? []) {
      const url = this.source && stateRepoOf(each, this.source.fleet);
      const isOurs = cluster === undefined || cluster === each.name;
      const home = url === undefined ? main : this.#open(url, isOurs && !unopened.has(url));
      if (!home && isOurs) unopened.add(url);
      if (!home) continue;
      this.clustersByRepo.set(home.url, [...(this.clustersByRepo.get(home.url) ?? []), each]);
      if (isOurs) homes.add(home);
    }
    for (const home of homes) await this.#attempt(() => this.#readState(home));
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
    const { branch, path, cluster } = this.flags;
    const reader = new FleetReader(remoteFrom(this.flags));
    const { refs, ledger, ledgerError } = await reader.read([sourceRef]);
    this.ledger = ledger;
    if (ledgerError) {
      const mend =
        ledgerError.reason === 'NewerFormat' ? 'Upgrade gitmada.' : 'Restore it, or run "gitmada hub --recover".';
      this.findings.push(failure('ledger', `The ledger cannot be read: ${ledgerError.message}`, mend));
    }
    const tip = refs.get(sourceRef);
    // An agent is not told the branch and the path, and is judged by the source that the hub has taken.
    const read = cluster === undefined && tip !== undefined ? await reader.sourceAt(tip, path) : undefined;
    this.source = (read?.pinned ?? (ledger?.source && (await reader.source(ledger.source)).pinned))?.source;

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

  async #readState(home: Remote): Promise<void> {
    const { cluster } = this.flags;
    const names =
      cluster === undefined ? [HEARTBEAT_REFS] : [workRef, statusRef, heartbeatRef].map((of) => of(cluster));
    await this.#fetch(home, names);
    this.writableRepos.push(home);
    if (home !== this.remotes.main) this.findings.push(ok('git.read', `The state repository ${home.url} can be read.`));
    if (cluster === undefined) return;
    if (home !== this.remotes.main) {
      const message = `The branches of ${cluster} are not in --repo.`;
      this.findings.push(warning('work', message, `Its agent needs --repo ${home.url}.`));
    }
    this.findings.push(this.#readWork(home, cluster));
  }

  #readWork(home: Remote, cluster: string): Finding {
    const tip = this.tips.get(workRef(cluster));
    if (tip === undefined) {
      const mend = `Check that the hub has run, that a Cluster is named ${cluster}, and that this is its state repository.`;
      return failure('work', `${home.url} has no ${workRef(cluster)}.`, mend);
    }
    try {
      this.work = readWorkCommit(this.store, tip);
      return ok('work', `The work branch can be read. Works on it: ${this.work.works.size}.`);
    } catch (error) {
      if (!(error instanceof StateError || error instanceof GitError)) throw error;
      const mend = error.reason === 'NewerFormat' ? 'Upgrade the agent.' : 'Run the hub, which repairs it.';
      return failure('work', `The work branch cannot be read: ${error.message}`, mend);
    }
  }
}
