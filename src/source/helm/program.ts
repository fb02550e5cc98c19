import type { JsonObject } from '../../base/json.js';
import { stringifyYaml } from '../../base/yaml/index.js';
import { failTransiently } from '../build/failure.js';
import { type BuildOptions, Workspace } from '../build/workspace.js';
import { type ServedCluster, withApiServer } from './api-server.js';

export interface TemplateRun {
  readonly release: ServedCluster['release'];
  /** Without it, Helm runs offline. */
  readonly cluster?: Omit<ServedCluster, 'release'>;
  readonly files: ReadonlyMap<string, Buffer>;
  readonly values: JsonObject;
  readonly flags: readonly string[];
}

/** The error may quote values. */
export type TemplateResult = { readonly output: string } | { readonly error: string };

const ONLINE = ['--kubeconfig=kubeconfig', '--dry-run=server', '--disable-openapi-validation', '--burst-limit=100000'];

/** Runs `helm template` against a loopback API server. Values go through stdin, so that no secret is written to disk. */
export function helmTemplate(
  { release, cluster, files, values, flags }: TemplateRun,
  options: BuildOptions,
): Promise<TemplateResult> {
  return Workspace.use(options, async (workspace) => {
    for (const [path, content] of files) await workspace.write(path, content);
    const run = async (online: readonly string[] = []): Promise<TemplateResult> => {
      const chart = files.has('chart.tgz') ? './chart.tgz' : './chart';
      const args = ['template', `--namespace=${release.namespace}`, '--values=-', ...online, ...flags];
      const result = await workspace.run('helm', [...args, '--', release.name, chart], {}, stringifyYaml(values));
      if ('output' in result) return result;
      // Warnings come before the error.
      return { error: result.stderr.slice(Math.max(0, result.stderr.search(/^Error: /m))).replace(/^Error: /, '') };
    };
    if (!cluster) return run();
    const validate = (await isHelm3(workspace, options)) ? ['--validate'] : [];
    return withApiServer({ ...cluster, release }, async (server) => {
      await workspace.write('kubeconfig', kubeconfigFor(server));
      const result = await run([...ONLINE, ...validate]);
      if ('error' in result && result.error.includes(new URL(server).host)) {
        const message =
          'Helm could not reach the API server that gitmada runs for it on 127.0.0.1, and is tried again later. If this repeats, allow connections on loopback.';
        failTransiently(undefined, 'BuildFailed', message);
      }
      return result;
    });
  });
}

function kubeconfigFor(server: string): string {
  return stringifyYaml({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'hub', cluster: { server } }],
    contexts: [{ name: 'hub', context: { cluster: 'hub' } }],
    'current-context': 'hub',
  });
}

const helm3ByPath = new Map<string | undefined, Promise<boolean>>();

/** Helm 3 asks the server for its capabilities only with `--validate`, which Helm 4 refuses beside `--dry-run`. */
function isHelm3(workspace: Workspace, { env: { PATH } }: BuildOptions): Promise<boolean> {
  const known = helm3ByPath.get(PATH);
  if (known) return known;
  const asked = workspace.run('helm', ['version', '--short']).then((result) => {
    if ('output' in result) return result.output.startsWith('v3.');
    return failTransiently(undefined, 'BuildFailed', '"helm version" failed. Check the helm program on PATH.');
  });
  helm3ByPath.set(PATH, asked);
  asked.catch(() => helm3ByPath.delete(PATH));
  return asked;
}
