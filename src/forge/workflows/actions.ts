import { INSTALL, PLAN, PROGRAM_VERSIONS, type WorkflowFiles, type WorkflowSettings, quoted } from './settings.js';

type Flavour = 'github' | 'gitea';

const expression = (text: string): string => `\${{ ${text} }}`;

/** The workflow files for GitHub Actions, or for Gitea Actions, which uses the same syntax. */
export function actionsWorkflows(flavour: Flavour, settings: WorkflowSettings): WorkflowFiles {
  const files = new Map([[`.${flavour}/workflows/gitmada-plan.yaml`, plan(flavour, settings)]]);
  if (!settings.hasGateway) files.set(`.${flavour}/workflows/gitmada-hub.yaml`, hub(flavour, settings));
  return files;
}

function environment(flavour: Flavour, { branch, path, installFrom }: WorkflowSettings): string {
  return `env:
  # Where to install gitmada from: git+https://HOST/gitmada.git#COMMIT, or the URL of a tarball.
  GITMADA_PACKAGE: ${installFrom === undefined ? expression('vars.GITMADA_PACKAGE') : quoted(installFrom)}
  GITMADA_FORGE: ${flavour}
  GITMADA_REPO: ${expression('github.server_url')}/${expression('github.repository')}.git
  GITMADA_BRANCH: ${quoted(branch)}
  GITMADA_PATH: ${quoted(path)}
  ${PROGRAM_VERSIONS.join('\n  ')}`;
}

const INSTALL_STEPS = `      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - name: Install gitmada, Helm and Kustomize
        run: |
${INSTALL.map((line) => `          ${line}`).join('\n')}`;

const TOKEN = `        env:
          GITMADA_TOKEN: ${expression('github.token')}`;

/** Gitea checks out the pull request without merging it, so its job needs the source branch too. */
function fetchDepth(flavour: Flavour, { hasGateway }: WorkflowSettings): string {
  if (flavour !== 'github' || !hasGateway) return 'fetch-depth: 0';
  return "fetch-depth: 1000000 # The whole history. 0 would also fetch every other branch, with the fleet's state.";
}

function plan(flavour: Flavour, settings: WorkflowSettings): string {
  const forkPlan = flavour === 'github' ? `${PLAN} -o markdown >> "$GITHUB_STEP_SUMMARY"` : PLAN;
  return `# Shows on each pull request what merging it would do to the fleet.
name: gitmada plan
on:
  # For a fork, this event gets no secrets and a read-only token. Do not add other events, which would expose them.
  pull_request:
    branches: [${quoted(settings.branch)}]
permissions:
  contents: read
  pull-requests: write
concurrency:
  group: gitmada-plan-${expression('github.event.pull_request.number')}
  cancel-in-progress: true
${environment(flavour, settings)}
jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
${INSTALL_STEPS}
      - uses: actions/checkout@v4
        with:
          ${fetchDepth(flavour, settings)}
          persist-credentials: false
      - name: Comment with the plan
        if: github.event.pull_request.head.repo.full_name == github.repository
${TOKEN}
        run: ${PLAN} --comment
      - name: Show the plan of a fork, which may not comment
        if: github.event.pull_request.head.repo.full_name != github.repository
${TOKEN}
        run: ${forkPlan}
`;
}

function hub(flavour: Flavour, settings: WorkflowSettings): string {
  return `# Runs the hub from CI. Remove this file if the hub runs as a daemon.
name: gitmada hub
on:
  # Only the source branch: the hub and the agents push to gitmada/* all the time.
  push:
    branches: [${quoted(settings.branch)}]
  # Scheduled runs read the clusters' reports, which advance Jobs and turn the commit's status to success.
  # A schedule runs only from the default branch. If the source is on another, commit this file to both.
  schedule:
    - cron: "*/15 * * * *"
  workflow_dispatch:
permissions:
  contents: write
  statuses: write
concurrency:
  group: gitmada-hub
  cancel-in-progress: false
${environment(flavour, settings)}
jobs:
  hub:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
${INSTALL_STEPS}
      - name: Decide and publish
${TOKEN}
          # The contents of the hub's key files. Without SIGNING_KEY, agents that pin the hub's key refuse its commits.
          SIGNING_KEY: ${expression('secrets.GITMADA_HUB_SIGNING_KEY')}
          AGE_KEY: ${expression('secrets.GITMADA_HUB_AGE_KEY')}
        run: |
          keys=$(mktemp -d)
          trap 'rm -r "$keys"' EXIT
          umask 077
          if [ -n "$SIGNING_KEY" ]; then
            printf '%s\\n' "$SIGNING_KEY" > "$keys/signing"
            export GITMADA_SIGNING_KEY="$keys/signing"
          fi
          if [ -n "$AGE_KEY" ]; then
            printf '%s\\n' "$AGE_KEY" > "$keys/age"
            export GITMADA_AGE_KEY_FILE="$keys/age"
          fi
          gitmada hub --once
      - name: Check that the schedule can run
        if: github.event_name == 'push' && github.ref_name != github.event.repository.default_branch
${TOKEN}
        run: |
          file=.${flavour}/workflows/gitmada-hub.yaml
          curl -fsS -o /dev/null -H "Authorization: Bearer $GITMADA_TOKEN" "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/contents/$file" ||
            echo "::warning::A schedule runs only from the default branch. Commit $file there too, or the hub reads no reports between pushes."
`;
}
