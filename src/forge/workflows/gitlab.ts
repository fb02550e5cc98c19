import { INSTALL, PLAN, PROGRAM_VERSIONS, type WorkflowFiles, type WorkflowSettings, quoted } from './settings.js';

const JOBS_FILE = '.gitlab/gitmada.yml';

/** The jobs go in a separate file, so that a project that already has a pipeline only needs to include that file. */
export function gitlabWorkflows(settings: WorkflowSettings): WorkflowFiles {
  return new Map([
    [JOBS_FILE, jobs(settings)],
    ['.gitlab-ci.yml', `include:\n  - local: ${JOBS_FILE}\n`],
  ]);
}

function jobs({ branch, path, installFrom, hasGateway }: WorkflowSettings): string {
  const source = installFrom === undefined ? '' : `\n    GITMADA_PACKAGE: ${quoted(installFrom)}`;
  return `# Set these under Settings > CI/CD > Variables:
#   GITMADA_PACKAGE     git+https://HOST/gitmada.git#COMMIT, or the URL of a tarball, unless it is set below.
#   GITMADA_PLAN_TOKEN  Masked. A project token with the Reporter role and the api scope: it can comment, but not push.
${hasGateway ? '' : HUB_VARIABLES}# A fork's pipeline runs in the fork, without these variables. To enforce that, turn off the project's
# ci_allow_fork_pipelines_to_run_in_parent_project.
.gitmada:
  image: node:24
  needs: []
  timeout: 15m
  variables:${source}
    GITMADA_FORGE: gitlab
    GITMADA_BRANCH: ${quoted(branch)}
    GITMADA_PATH: ${quoted(path)}
    ${PROGRAM_VERSIONS.join('\n    ')}
  before_script:
    - |
${INSTALL.map((line) => `      ${line}`).join('\n')}

# Shows on each merge request what merging it would do to the fleet.
gitmada plan:
  extends: .gitmada
  stage: test
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_TARGET_BRANCH_NAME == ${quoted(branch)}
  variables:
    GIT_DEPTH: "0"
  script:
    - |
      export GITMADA_REPO="$CI_MERGE_REQUEST_PROJECT_URL.git" GITMADA_USERNAME=gitlab-ci-token GITMADA_TOKEN="$CI_JOB_TOKEN"
      if [ "$CI_MERGE_REQUEST_SOURCE_PROJECT_ID" = "$CI_MERGE_REQUEST_PROJECT_ID" ]; then
        GITMADA_FORGE_TOKEN="\${GITMADA_PLAN_TOKEN:?}" ${PLAN} --comment
      else
        ${PLAN}
      fi
${hasGateway ? '' : hubJob(branch)}`;
}

const HUB_VARIABLES = `#   GITMADA_HUB_TOKEN   Masked and protected. A project token with the Maintainer role, api and write_repository.
#   GITMADA_SIGNING_KEY, GITMADA_AGE_KEY_FILE  Protected, and of the type File. The hub's keys, if it has any.
`;

function hubJob(branch: string): string {
  return `
# Runs the hub from CI. Remove this job if the hub runs as a daemon. Add a pipeline schedule for the source branch too:
# those runs read the clusters' reports, which advance Jobs and turn the commit's status to success.
gitmada hub:
  extends: .gitmada
  stage: deploy
  resource_group: gitmada-hub
  interruptible: false
  rules:
    # Only the source branch: the hub and the agents push to gitmada/* all the time.
    - if: $CI_COMMIT_BRANCH == ${quoted(branch)}
  variables:
    GIT_STRATEGY: none
  script:
    - GITMADA_REPO="$CI_PROJECT_URL.git" GITMADA_TOKEN="\${GITMADA_HUB_TOKEN:?}" gitmada hub --once
`;
}
