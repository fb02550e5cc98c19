export interface WorkflowSettings {
  readonly branch: string;
  /** The source's folder, relative to the root of the repository. */
  readonly path: string;
  /** The git or tarball URL to install gitmada from. Default: the CI variable GITMADA_PACKAGE. */
  readonly installFrom?: string;
  /** A gateway needs a hub that keeps running, so there is then no job for the hub. */
  readonly hasGateway?: boolean;
}

/** File contents, keyed by path relative to the root of the repository. */
export type WorkflowFiles = Map<string, string>;

/**
 * Quotes text as a YAML string. CI systems expand `$` even inside quotes, so `workflowFiles` refuses settings that
 * contain one.
 */
export const quoted = (text: string): string => JSON.stringify(text);

/**
 * The Helm and Kustomize versions in the hub's image. A plan is accurate only if it renders with the same versions as
 * the hub.
 */
export const PROGRAM_VERSIONS = [
  "# Keep these equal to the hub's versions. Leave one empty if the source does not need the program.",
  'HELM_VERSION: "4.2.0"',
  'KUSTOMIZE_VERSION: "5.8.1"',
];

/** Installs Helm and Kustomize into npm's global bin folder, which is on PATH ahead of the runner's own versions. */
const INSTALL_PROGRAMS = `(
  cd "$(mktemp -d)"
  bin="$(npm prefix --global)/bin"
  arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  if [ -n "$HELM_VERSION" ]; then
    file="helm-v$HELM_VERSION-linux-$arch.tar.gz"
    curl -fsSL --retry 3 --remote-name-all "https://get.helm.sh/$file" "https://get.helm.sh/$file.sha256sum"
    sha256sum --check --strict "$file.sha256sum"
    tar -xzf "$file" -C "$bin" --no-same-owner --strip-components=1 "linux-$arch/helm"
  fi
  if [ -n "$KUSTOMIZE_VERSION" ]; then
    file="kustomize_v\${KUSTOMIZE_VERSION}_linux_$arch.tar.gz"
    release="https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv$KUSTOMIZE_VERSION"
    curl -fsSL --retry 3 --remote-name-all "$release/$file" "$release/checksums.txt"
    sha256sum --check --strict --ignore-missing checksums.txt
    tar -xzf "$file" -C "$bin" --no-same-owner kustomize
  fi
)`;

/**
 * The script that installs gitmada. It requires a URL, because a bare name would install whichever npm package has that
 * name.
 */
export const INSTALL = [
  'case "$GITMADA_PACKAGE" in *://*) ;; *) echo "Set GITMADA_PACKAGE to the URL of a gitmada repository or tarball." >&2; exit 1 ;; esac',
  // Run npm outside the checkout, because a pull request could change the .npmrc and package.json there.
  '(cd / && npm install --global -- "$GITMADA_PACKAGE")',
  ...INSTALL_PROGRAMS.split('\n'),
];

/** The other flags are passed as GITMADA_* variables, so that no user setting is interpolated into a shell command. */
export const PLAN = 'gitmada plan --ref HEAD';
