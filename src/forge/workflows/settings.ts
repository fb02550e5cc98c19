export interface WorkflowSettings {
  readonly branch: string;
  /** The source's folder, from the top of the repository. */
  readonly path: string;
  /** A git URL or a tarball's URL. Without one, the CI variable GITMADA_PACKAGE names it. */
  readonly installFrom?: string;
}

/** By path from the top of the repository. */
export type WorkflowFiles = Map<string, string>;

/** A YAML string. CI systems expand `$` even in quotes, so settings that hold one are refused earlier. */
export const quoted = (text: string): string => JSON.stringify(text);

/** Those of the hub's image. A plan is right only if it renders as the hub does. */
export const PROGRAM_VERSIONS = [
  '# Keep these as the hub has them. Leave one empty if the source does not need the program.',
  'HELM_VERSION: "4.2.0"',
  'KUSTOMIZE_VERSION: "5.8.1"',
];

/** Beside gitmada, so that they are on PATH, and ahead of any that the runner has. */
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

/** A bare name would fetch whatever a registry has under it, so only a URL will do. */
export const INSTALL = [
  'case "$GITMADA_PACKAGE" in *://*) ;; *) echo "Set GITMADA_PACKAGE to the URL of a gitmada repository or tarball." >&2; exit 1 ;; esac',
  // Outside the checkout, whose .npmrc and package.json a pull request could change.
  '(cd / && npm install --global -- "$GITMADA_PACKAGE")',
  ...INSTALL_PROGRAMS.split('\n'),
];

/** Its other flags come from GITMADA_* variables, so that no setting is part of a shell line. */
export const PLAN = 'gitmada plan --ref HEAD';
