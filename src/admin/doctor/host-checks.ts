// The checks of `gitmada doctor` on what a git host offers, and on the forge around it.
import { messageOf } from '../../api/diagnostics.js';
import { stringAt, valueAt } from '../../base/json.js';
import { parseYamlDocuments } from '../../base/yaml/index.js';
import { remoteFrom } from '../../cli/environment.js';
import { type ForgeFlags, statusForgeFrom } from '../../cli/forge-flags.js';
import type { RepoFlags } from '../../fleet/credentials/flags.js';
import { statusName } from '../../forge/commit-status-text.js';
import { GitError } from '../../git/errors.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { findEntry, listFiles } from '../../git/trees.js';
import { type Finding, failure, ok, warning } from './finding.js';

export interface HostFlags extends RepoFlags, Omit<ForgeFlags, 'repo'> {
  readonly cluster?: string;
  readonly branch: string;
  readonly path: string;
}

/** Some 150 clusters. At a poll every 10 seconds, each of them then downloads over 250 MB a day. */
const LARGE_LISTING_BYTES = 32 * 1024;
const WORKFLOW_FOLDERS = ['.github/workflows', '.gitea/workflows'];
const LARGEST_WORKFLOW_BYTES = 2 ** 20;

/** `remotes` are the repositories that answered. If none did, that has been reported. */
export async function checkHosts(flags: HostFlags, remotes: readonly Remote[], env = process.env): Promise<Finding[]> {
  const findings: Finding[] = [];
  const attempt = async (check: string, work: () => Promise<Finding[]>): Promise<void> => {
    try {
      findings.push(...(await work()));
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      findings.push(warning(check, error.message, 'Run doctor again once the repository can be read.'));
    }
  };
  for (const remote of remotes) await attempt('git.protocol', () => checkProtocol(remote));
  if (flags.cluster === undefined && remotes.length > 0) await attempt('forge', () => checkForge(flags, env));
  return findings;
}

async function checkProtocol(remote: Remote): Promise<Finding[]> {
  const { listingBytes } = (await remote.features?.()) ?? {};
  if (listingBytes === undefined) return [];
  const message = `${remote.url} lacks git protocol version 2, so each poll downloads the names of all refs: ${Math.ceil(listingBytes / 1024)} KiB.`;
  if (listingBytes <= LARGE_LISTING_BYTES) return [ok('git.protocol', message)];
  const mend =
    'Let proxies pass the Git-Protocol header, and give sshd "AcceptEnv GIT_PROTOCOL". ' +
    'On Azure DevOps, spread the clusters over several state repositories, or raise --interval.';
  return [warning('git.protocol', message, mend)];
}

/** Says if the host hides a ref that it has just taken. The fleet's heartbeats or reports would never be read. */
export async function checkListed(remote: Remote, ref: string): Promise<Finding[]> {
  if ((await remote.listRefs([ref])).has(ref)) return [];
  const mend =
    'Have the host list every ref under refs/gitmada/ and refs/heads/gitmada/. In plain git, check uploadpack.hideRefs. ' +
    'On Azure DevOps, turn off limited refs.';
  return [failure('git.hidden-refs', `${remote.url} took a push to ${ref}, but does not list that ref.`, mend)];
}

async function checkForge(flags: HostFlags, env: NodeJS.ProcessEnv): Promise<Finding[]> {
  const remote = remoteFrom(flags);
  const source = `refs/heads/${flags.branch}`;
  const refs = await remote.listRefs(['HEAD', source]);
  const tip = refs.get(source);
  if (tip === undefined) return [];
  return [...(await checkStatuses(flags, tip, env)), ...(await checkSchedule(flags, remote, tip, refs.get('HEAD')))];
}

/** Only reads, since a status cannot be taken back. */
async function checkStatuses(flags: HostFlags, commit: Oid, env: NodeJS.ProcessEnv): Promise<Finding[]> {
  try {
    const forge = await statusForgeFrom(flags, new AbortController().signal, env);
    await forge?.status({ commit, branch: flags.branch, name: statusName(flags.path) });
    return forge ? [ok('forge.statuses', "The forge's API lets this credential read commit statuses.")] : [];
  } catch (error) {
    const mend =
      'Check --forge-url, and let the token or GitHub App write commit statuses. --forge none turns them off.';
    return [warning('forge.statuses', `The hub cannot post commit statuses. ${messageOf(error)}`, mend)];
  }
}

/** GitHub and Gitea run a workflow's `schedule` only from the default branch. */
async function checkSchedule(flags: HostFlags, remote: Remote, tip: Oid, head: Oid | undefined): Promise<Finding[]> {
  if (head === undefined || head === tip) return [];
  const store = new ObjectStore();
  const scheduledIn = async (commit: Oid): Promise<string | undefined> => {
    await remote.fetch(store, { wants: [commit], haves: [tip] });
    return findScheduledHub(store, commit, flags.branch);
  };
  const file = await scheduledIn(tip);
  if (file === undefined || (await scheduledIn(head)) !== undefined) return [];
  const message = `The schedule in ${file} never runs, since ${flags.branch} is not the default branch. So that hub takes in no reports between pushes.`;
  const mend =
    'Commit a copy of the file to the default branch too, under any name. Remove it if the hub runs as a daemon.';
  return [warning('forge.schedule', message, mend)];
}

/** The path of a workflow that runs the hub for this branch on a schedule. */
function findScheduledHub(store: ObjectStore, commit: Oid, branch: string): string | undefined {
  for (const folder of WORKFLOW_FOLDERS) {
    const entry = findEntry(store, store.readCommit(commit).tree, folder);
    for (const { path, oid, mode } of entry?.mode === '040000' ? listFiles(store, entry.oid) : []) {
      const data = mode.startsWith('100') && /^[^/]+\.ya?ml$/.test(path) ? store.read(oid).data : undefined;
      if (!data?.includes('gitmada hub') || data.length > LARGEST_WORKFLOW_BYTES) continue;
      const workflow = parseYamlDocuments(data.toString()).documents[0]?.value;
      // Read as kubectl reads YAML, the key `on` is "true".
      const triggers = valueAt(workflow, 'on') ?? valueAt(workflow, 'true');
      if (valueAt(triggers, 'schedule') && stringAt(workflow, 'env', 'GITMADA_BRANCH') === branch)
        return `${folder}/${path}`;
    }
  }
  return undefined;
}
