import { AcceptedStamp } from '../../agent/acceptance.js';
import { FallbackRecords } from '../../agent/fallback/fallback-records.js';
import type { RepoRecord } from '../../agent/move/repo-record.js';
import { messageOf } from '../../api/diagnostics.js';
import { connect } from '../../kube/client.js';
import { systemClock } from '../../runtime/clock.js';
import { type CommitKeys, signingStore } from '../../state/trust.js';
import { checkBudget } from './budget.js';
import { checkCommitClocks, checkServerClock } from './clock-skew.js';
import { type Finding, failure } from './finding.js';
import { checkGateway } from './gateway/checks.js';
import { checkWriting } from './git-access.js';
import { checkHosts } from './host-checks.js';
import { type DoctorFlags, Inspection } from './inspection.js';
import { checkKeys, readKeyFiles } from './keys.js';
import { checkNotifiers } from './notifiers.js';
import { apiServerTime, checkRbac } from './rbac.js';

/** Runs every check of `gitmada doctor`. A failed check skips only the checks that depend on it. */
export async function diagnose(flags: DoctorFlags): Promise<Finding[]> {
  const startedAt = systemClock.now();
  const keys = await readKeyFiles(flags);
  const { signing } = keys;
  // Sign the test commits as the hub or agent would, since the host may accept only signed commits.
  const commitKeys: CommitKeys = {
    signing: signing && (() => signing),
    committer: { name: flags.committerName, email: flags.committerEmail },
  };
  const inspection = await Inspection.of(flags, commitKeys.signing, await repoRecordOf(flags));
  const clocks = checkCommitClocks(inspection, startedAt, systemClock.now());
  const store = signingStore(commitKeys);
  const findings = [...inspection.findings];
  const { cluster, probeBranch } = flags;
  for (const remote of inspection.writableRepos) {
    const [isStateRepo, needsCustomRefs] = [remote !== inspection.main, inspection.needsCustomRefs(remote)];
    findings.push(...(await checkWriting({ remote, store, cluster, probeBranch, isStateRepo, needsCustomRefs })));
  }
  const hasGateway = inspection.source?.fleet.gateway !== undefined;
  findings.push(...(await checkHosts({ ...flags, hasGateway }, inspection.writableRepos)));
  findings.push(
    ...(await checkGateway(inspection, commitKeys)),
    ...(await checkKeys(inspection, keys)),
    ...(await checkNotifiers(inspection)),
    ...checkBudget(inspection),
  );
  return [...findings, ...(flags.cluster === undefined ? [] : await checkCluster(inspection)), ...clocks];
}

/** Undefined if the cluster cannot be read, which `checkCluster` reports. */
async function repoRecordOf(flags: DoctorFlags): Promise<RepoRecord | undefined> {
  if (flags.cluster === undefined) return undefined;
  let kube;
  try {
    kube = connect({ kubeconfig: flags.kubeconfig, context: flags.context, clock: systemClock });
    const records = await FallbackRecords.open(kube, { namespace: flags.systemNamespace, clock: systemClock });
    return (await AcceptedStamp.load(records)).repo;
  } catch {
    return undefined;
  } finally {
    kube?.close();
  }
}

async function checkCluster({ flags, work }: Inspection): Promise<Finding[]> {
  let kube;
  try {
    kube = connect({ kubeconfig: flags.kubeconfig, context: flags.context, clock: systemClock });
    const rbac = await checkRbac(kube, flags.systemNamespace, work);
    return [...rbac, checkServerClock(systemClock.now(), await apiServerTime(kube), systemClock.now())];
  } catch (error) {
    return [
      failure('kubernetes', messageOf(error), "Check --kubeconfig and --context, or run doctor in the agent's pod."),
    ];
  } finally {
    kube?.close();
  }
}
