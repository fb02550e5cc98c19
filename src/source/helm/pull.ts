import { mkdir, readFile, readdir, stat } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import pLimit from 'p-limit';
import { messageOf } from '../../api/diagnostics.js';
import type { RemoteChart } from '../../api/source/chart.js';
import type { RepositoryAccess } from '../../runtime/chart-access.js';
import { fail, failTransiently } from '../build/failure.js';
import { redactStderr } from '../build/stderr.js';
import { type BuildOptions, type ProgramResult, Workspace } from '../build/workspace.js';
import { MAX_FILE_BYTES } from '../files/source-file.js';

/** Apart from the builds, so that neither a slow repository nor a slow chart holds up the other. */
const limitDownloads = pLimit(4);

const NETWORK_VARIABLE = /^((https?|no)_proxy|SSL_CERT_(FILE|DIR))$/i;
const DENIED = /\b40[13]\b|unauthorized|denied|credential/i;

type Login = NonNullable<RepositoryAccess['login']>;

const describe = ({ repository, name, version }: RemoteChart): string => `${name} ${version} from ${repository}`;

function unavailable(chart: RemoteChart, reason: string): never {
  return failTransiently(undefined, 'ChartUnavailable', `The chart ${describe(chart)} cannot be downloaded: ${reason}`);
}

/** Downloads a chart's archive with `helm pull`. */
export async function pullChart(chart: RemoteChart, options: BuildOptions): Promise<Buffer> {
  const access = accessFor(chart, options);
  const first = await pull(chart, access, options);
  if (Buffer.isBuffer(first)) return first;
  // Remove the local address and port from network errors. The port differs on each try, and the hub stores this
  // message in the ledger, so each retry would cause a new commit.
  const { login } = access;
  const reason = redactStderr(first.stderr.replace(/\S+:\d+->/g, ''), login ? [login.password] : []);
  if (!DENIED.test(reason)) return unavailable(chart, reason);
  if (!login) return unavailable(chart, `${reason}. If it is private, add its URL to --credentials-file.`);
  // A prefix that was meant for git may cover a public chart repository, which refuses that token.
  const second = await pull(chart, { ...access, login: undefined }, options);
  if (Buffer.isBuffer(second)) return second;
  return unavailable(chart, `${reason}. Check the username and token that are configured for this URL.`);
}

function accessFor(chart: RemoteChart, { chartAccess }: BuildOptions): RepositoryAccess {
  const { repository, name, plainHttp = false } = chart;
  try {
    return chartAccess?.(repository.startsWith('oci:') ? `${repository}/${name}` : repository, { plainHttp }) ?? {};
  } catch (error) {
    return unavailable(chart, messageOf(error));
  }
}

function pull(
  chart: RemoteChart,
  access: RepositoryAccess,
  options: BuildOptions,
): Promise<Buffer | { stderr: string }> {
  return Workspace.use({ ...options, queue: limitDownloads }, async (workspace) => {
    const into = join(workspace.dir, 'pulled');
    await mkdir(into);
    const outcome = await runPull(workspace, chart, access, options.env);
    const [file] = await readdir(into);
    if ('stderr' in outcome) return outcome;
    if (file === undefined) return { stderr: 'Helm wrote no archive' };
    if ((await stat(join(into, file))).size > MAX_FILE_BYTES)
      fail(
        undefined,
        'FileTooLarge',
        `The chart ${describe(chart)} is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB. Commit the chart unpacked, or use a smaller one.`,
      );
    // Have Helm check the download, so that a proxy's error page is never cached as the chart.
    const check = await workspace.run('helm', ['show', 'chart', '--', `./pulled/${file}`]);
    if ('stderr' in check)
      failTransiently(
        undefined,
        'ChartUnavailable',
        `The download of ${describe(chart)} is not a chart archive. Check the repository URL, and any proxy.`,
      );
    return readFile(join(into, file));
  });
}

/** The password is never an argument, which other users of the machine could read. */
async function runPull(
  workspace: Workspace,
  { repository, name, version, plainHttp }: RemoteChart,
  { login, authorities }: RepositoryAccess,
  env: NodeJS.ProcessEnv,
): Promise<ProgramResult> {
  const variables = Object.fromEntries(Object.entries(env).filter(([variable]) => NETWORK_VARIABLE.test(variable)));
  if (authorities) {
    // Helm's --ca-file would replace the system's authorities.
    await workspace.write('authorities/ca.crt', authorities);
    variables.SSL_CERT_DIR = [join(workspace.dir, 'authorities'), env.SSL_CERT_DIR ?? []].flat().join(delimiter);
  }
  const pullFrom = (...from: string[]): Promise<ProgramResult> => {
    const flags = [`--version=${version}`, '--destination=pulled', ...(plainHttp ? ['--plain-http'] : [])];
    return workspace.run('helm', ['pull', ...flags, ...from], variables);
  };
  if (repository.startsWith('oci://')) {
    await workspace.write('registries.json', JSON.stringify({ auths: login ? registryLogin(repository, login) : {} }));
    return pullFrom('--registry-config=registries.json', '--', `${repository}/${name}`);
  }
  if (!login) return pullFrom(`--repo=${repository}`, '--', name);
  // Helm sends a repository's login only to that scheme, host and port, wherever its index says that a chart is.
  const add = ['repo', 'add', `--username=${login.username}`, '--password-stdin', '--', 'private', repository];
  const added = await workspace.run('helm', add, variables, login.password);
  return 'stderr' in added ? added : pullFrom('--', `private/${name}`);
}

function registryLogin(repository: string, { username, password }: Login): Record<string, { auth: string }> {
  const { host } = new URL(repository);
  // Docker Hub's logins are stored under this name, for historical reasons.
  const key = /^(registry-1\.|index\.)?docker\.io$/.test(host) ? 'https://index.docker.io/v1/' : host;
  return { [key]: { auth: Buffer.from(`${username}:${password}`).toString('base64') } };
}
