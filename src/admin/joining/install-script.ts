import { fileURLToPath } from 'node:url';
import { shellWord } from '../../base/shell.js';
import type { PublicKey } from '../../crypto/ssh-keys.js';
import { pairId } from './key-store.js';

const CHARTS = fileURLToPath(new URL('../../../charts', import.meta.url));

export interface Install {
  readonly role: 'hub' | 'agent';
  /**
   * The kubeconfig context to use unless KUBE_CONTEXT names another. The script never uses the current context, which
   * may point to any site.
   */
  readonly context: string;
  /**
   * The public signing keys of this hub or agent, oldest first. Each identifies a saved pair of a signing key and an
   * age key. The script installs only the newest signing key, but every age key, so that older Secrets can still be
   * decrypted.
   */
  readonly keys: readonly PublicKey[];
  /** The repository's URL. Without it, the user must pass `--set repo=URL`. */
  readonly repo?: string;
  /** The gateway that the hub serves, or that the agent uses in place of `repo`. */
  readonly gateway?: string;
  readonly values: Readonly<Record<string, unknown>>;
}

const isSsh = (repo: string | undefined): boolean => /^(ssh:\/\/|[\w.-]+@[\w.-]+:)/i.test(repo ?? '');

const usesGit = ({ role, gateway }: Install): boolean => role === 'hub' || gateway === undefined;

/** The command for the first run of an install script, with placeholders for the user to fill in. */
export function installCommand(script: string, install: Install): string {
  const { repo, gateway } = install;
  const command = `sh ${shellWord(script)} --set image=IMAGE`;
  if (!usesGit(install)) return `KUBE_CONTEXT=CONTEXT ${command}`;
  const credential = isSsh(repo) ? 'SSH_KEY_FILE=FILE KNOWN_HOSTS_FILE=FILE' : 'TOKEN_FILE=FILE';
  const tls = /^https:/i.test(gateway ?? '') ? ',gateway.ingress.tlsSecret=SECRET' : '';
  const ingress = gateway && ` --set gateway.ingress.enabled=true,gateway.ingress.className=CLASS${tls}`;
  return `KUBE_CONTEXT=CONTEXT ${credential} ${command}${repo ? '' : ' --set repo=URL'}${ingress ?? ''}`;
}

/**
 * The shell script that installs or upgrades a hub or an agent. It passes files to kubectl as /dev/fd paths, and values
 * to Helm as JSON, because both split flag values at commas.
 */
export function installScript(install: Install): string {
  const { role, context, keys, repo, gateway, values } = install;
  const access = usesGit(install) ? { repo } : { repo: gateway, git: { auth: 'none' } };
  const release = `gitmada-${role}`;
  const folders = keys.map((key) => `"$here"/${pairId(key)}`);
  return `#!/bin/sh
# Installs or upgrades the ${role}. gitmada writes this file anew, so do not edit it.
# Arguments go to Helm, and are remembered: --set image=IMAGE, --values FILE.
#   KUBE_CONTEXT                      the kubeconfig's context
${usesGit(install) ? GIT_VARIABLES : ''}#   CHARTS                            gitmada's charts, if they have moved
set -eu
here=$(dirname -- "$0")
context=${shellWord(context)}
context=\${KUBE_CONTEXT:-$context}
charts=${shellWord(CHARTS)}
charts=\${CHARTS:-$charts}
namespace=${role === 'hub' ? 'gitmada-hub' : 'gitmada-system'}

kube() { kubectl --context "$context" --namespace "$namespace" "$@"; }
put() {
  manifest=$(kube create "$@" --dry-run=client --output yaml)
  printf '%s\\n' "$manifest" | kube apply --server-side --force-conflicts --filename -
}

put_keys() {
  age=$(cat -- ${folders.map((folder) => `${folder}/age-key`).join(' ')})
  printf '%s\\n' "$age" | put secret generic ${release}-keys --from-file=age-key=/dev/fd/3 \\
    --from-file=signing-key=/dev/fd/4 3<&0 4<${folders.at(-1)}/signing-key
}

${role === 'agent' ? agentKeys(context) : HUB_KEYS}
${usesGit(install) ? gitSecret(release) : ''}${role === 'agent' ? STOP_IF_MANAGED : firstGatewayUrl(gateway)}
helm upgrade --install ${release} "$charts"/${release} --kube-context "$context" --namespace "$namespace" \\
  --reset-then-reuse-values --values - "$@" <<'VALUES'
${JSON.stringify({ ...values, ...access, keys: { secret: `${release}-keys` } }, null, 2)}
VALUES
`;
}

const GIT_VARIABLES = `#   TOKEN_FILE                        the git token, or
#   SSH_KEY_FILE, KNOWN_HOSTS_FILE    the git key. Needed the first time, and when it changes
`;

const gitSecret = (release: string): string => `if [ -n "\${SSH_KEY_FILE:-}" ]; then
  put secret generic ${release}-git --from-file=ssh-key=/dev/fd/3 --from-file=known-hosts=/dev/fd/4 \\
    3<"$SSH_KEY_FILE" 4<"\${KNOWN_HOSTS_FILE:?name the file of host keys}"
  set -- --set git.auth=ssh "$@"
elif [ -n "\${TOKEN_FILE:-}" ]; then
  put secret generic ${release}-git --from-file=token=/dev/fd/3 3<"$TOKEN_FILE"
  set -- --set git.auth=token "$@"
elif ! kube get secret ${release}-git >/dev/null 2>&1; then
  echo "There is no Secret ${release}-git. Unless git.secret names another, set TOKEN_FILE or SSH_KEY_FILE and run this again." >&2
fi
`;

function firstGatewayUrl(gateway: string | undefined): string {
  if (gateway === undefined) return '';
  return `
# Only the first time, so that an upgrade does not undo a later --set gateway.url=URL.
release=$(helm list --deployed --failed --filter '^gitmada-hub$' --short --kube-context "$context" --namespace "$namespace")
[ -n "$release" ] || set -- --set-json ${shellWord(`gateway.url=${JSON.stringify(gateway)}`)} "$@"
`;
}

const agentKeys = (cluster: string): string => `# With the wrong context, this would replace another site's keys.
installed=$(kube get deployment gitmada-agent --ignore-not-found --output 'jsonpath={.metadata.labels.gitmada\\.io/cluster}')
if [ -n "$installed" ] && [ "$installed" != ${shellWord(cluster)} ]; then
  echo "The context $context has the agent of $installed. Set KUBE_CONTEXT, or uninstall that agent." >&2
  exit 1
fi
arguments=$#
put namespace "$namespace"
put_keys`;

const STOP_IF_MANAGED = `
# An agent that manages its own chart would undo what Helm changes.
fleet=$(kube get deployment gitmada-agent --ignore-not-found --output 'jsonpath={.metadata.labels.gitmada\\.io/fleet}')
if [ -n "$fleet" ]; then
  echo "The Secrets are up to date. Helm was not run, because this agent's chart comes from git: change its values there." >&2
  exit $((arguments > 0))
fi
`;

const HUB_KEYS = `put namespace "$namespace"
# Keys that are there may have been rotated since.
installed=$(kube get secret gitmada-hub-keys --ignore-not-found --output name)
[ -n "$installed" ] || put_keys`;

/**
 * The repository URL for a pod to use, with any password removed. Undefined for a local path, which a pod cannot reach.
 */
export function serverUrl(url: string | undefined): string | undefined {
  if (url === undefined || isSsh(url)) return url?.replace(/^(ssh:\/\/[^/:@]*):[^/]*@/i, '$1@');
  return /^https?:\/\//i.test(url) ? url.replace(/^(\w+:\/\/)[^/]*@/, '$1') : undefined;
}
