// The checks of `gitmada doctor` on what a git host offers, and on the forge around it.
import { messageOf } from '../../api/diagnostics.js';
import { stringAt, valueAt } from '../../base/json.js';
import { parseYamlDocuments } from '../../base/yaml/index.js';
import type { RepoFlags } from '../../fleet/credentials/flags.js';
import { remoteFrom } from '../../fleet/credentials/remotes.js';
import { statusName } from '../../forge/commit-status-text.js';
import { type ForgeFlags, statusForgeFrom } from '../../forge/from-flags.js';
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
  readonly hasGateway?: boolean;
}

/**
 * The size of the ref list of about 150 clusters. Polling that every 10 seconds, each agent downloads over 250 MB a
 * day.
 */
const LARGE_LISTING_BYTES = 32 * 1024;
const WORKFLOW_FOLDERS = ['.github/workflows', '.gitea/workflows'];
const LARGEST_WORKFLOW_BYTES = 2 ** 20;

/** `remotes` are the repositories that could be read. If there are none, an earlier check has already reported why. */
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
  const fix =
    'Let proxies pass the Git-Protocol header, and give sshd "AcceptEnv GIT_PROTOCOL". ' +
    'On Azure DevOps, spread the clusters over several state repositories, or raise --interval.';
  return [warning('git.protocol', message, fix)];
}

/**
 * Checks that the host lists a ref that was just pushed. If it hides such refs, the hub would never see heartbeats or
 * reports.
 */
export async function checkListed(remote: Remote, ref: string): Promise<Finding[]> {
  if ((await remote.listRefs([ref])).has(ref)) return [];
  const fix =
    'Have the host list every ref under refs/gitmada/ and refs/heads/gitmada/. In plain git, check uploadpack.hideRefs. ' +
    'On Azure DevOps, turn off limited refs.';
  return [failure('git.hidden-refs', `${remote.url} took a push to ${ref}, but does not list that ref.`, fix)];
}

async function checkForge(flags: HostFlags, env: NodeJS.ProcessEnv): Promise<Finding[]> {
  const remote = remoteFrom(flags);
  const source = `refs/heads/${flags.branch}`;
  const refs = await remote.listRefs(['HEAD', source]);
  const tip = refs.get(source);
  if (tip === undefined) return [];
  return [...(await checkStatuses(flags, tip, env)), ...(await checkSchedule(flags, remote, tip, refs.get('HEAD')))];
}

/** Tests the token by reading a commit status. Posting is not tested, because a status cannot be deleted afterwards. */
async function checkStatuses(flags: HostFlags, commit: Oid, env: NodeJS.ProcessEnv): Promise<Finding[]> {
  try {
    const forge = await statusForgeFrom(flags, new AbortController().signal, env);
    await forge?.status({ commit, branch: flags.branch, name: statusName(flags.path) });
    return forge
      ? [
          ok(
            'forge.statuses',
            "The forge's API lets this credential read commit statuses. Posting was not tested, because a status cannot be deleted.",
          ),
        ]
      : [];
  } catch (error) {
    const fix =
      'Check --forge-url, and let the token or GitHub App write commit statuses. --forge none turns them off.';
    return [warning('forge.statuses', `The hub cannot post commit statuses. ${messageOf(error)}`, fix)];
  }
}

/**
 * Warns if the hub's scheduled workflow is only on the source branch. GitHub and Gitea run schedules only from the
 * default branch. With a gateway, warns if there is such a workflow at all.
 */
async function checkSchedule(flags: HostFlags, remote: Remote, tip: Oid, head: Oid | undefined): Promise<Finding[]> {
  if (!flags.hasGateway && (head === undefined || head === tip)) return [];
  const store = new ObjectStore();
  const scheduledIn = async (commit: Oid): Promise<string | undefined> => {
    await remote.fetch(store, { wants: [commit], haves: [tip] });
    return findScheduledHub(store, commit, flags.branch);
  };
  const file = await scheduledIn(tip);
  if (file !== undefined && flags.hasGateway) {
    const message = `${file} runs a second hub, which takes pushes from the gateway's budget and hears no heartbeat.`;
    return [warning('forge.schedule', message, 'Delete that file.')];
  }
  if (file === undefined || head === undefined || (await scheduledIn(head)) !== undefined) return [];
  const message = `The schedule in ${file} never runs, since ${flags.branch} is not the default branch. So the hub reads no reports between pushes.`;
  const fix =
    'Commit a copy of the file to the default branch too, under any name. Remove it if the hub runs as a daemon.';
  return [warning('forge.schedule', message, fix)];
}

/** The path of a workflow that runs the hub for this branch on a schedule. */
function findScheduledHub(store: ObjectStore, commit: Oid, branch: string): string | undefined {
  for (const folder of WORKFLOW_FOLDERS) {
    const entry = findEntry(store, store.readCommit(commit).tree, folder);
    for (const { path, oid, mode } of entry?.mode === '040000' ? listFiles(store, entry.oid) : []) {
      const data = mode.startsWith('100') && /^[^/]+\.ya?ml$/.test(path) ? store.read(oid).data : undefined;
      if (!data?.includes('gitmada hub') || data.length > LARGEST_WORKFLOW_BYTES) continue;
      const workflow = parseYamlDocuments(data.toString()).documents[0]?.value;
      // The parser follows YAML 1.1, as kubectl does, so an unquoted key `on` is read as "true".
      const triggers = valueAt(workflow, 'on') ?? valueAt(workflow, 'true');
      if (valueAt(triggers, 'schedule') && stringAt(workflow, 'env', 'GITMADA_BRANCH') === branch)
        return `${folder}/${path}`;
    }
  }
  return undefined;
}
