import { checkBudget } from '../../admin/doctor/budget.js';
import { checkCommitClocks, checkServerClock } from '../../admin/doctor/clock-skew.js';
import { type Finding, failure } from '../../admin/doctor/finding.js';
import { checkWriting } from '../../admin/doctor/git-access.js';
import { checkHosts } from '../../admin/doctor/host-checks.js';
import { type DoctorFlags, Inspection } from '../../admin/doctor/inspection.js';
import { checkKeys, readKeyFiles } from '../../admin/doctor/keys.js';
import { checkRbac, serverTime } from '../../admin/doctor/rbac.js';
import { messageOf } from '../../api/diagnostics.js';
import { printable } from '../../base/table.js';
import { plural } from '../../base/words.js';
import { connect } from '../../kube/client.js';
import { systemClock as clock } from '../../runtime/clock.js';
import { signingStore } from '../../state/trust.js';
import { committerFrom } from '../committer-flags.js';
import { printData } from '../output.js';

export async function doctor(flags: DoctorFlags): Promise<number> {
  const hubAgeKeys = flags.cluster === undefined ? process.env.SOPS_AGE_KEY_FILE || undefined : undefined;
  const findings = await diagnose({ ...flags, ageKeyFile: flags.ageKeyFile ?? hubAgeKeys });
  const ok = !findings.some(({ status }) => status === 'failure');
  if (flags.output === 'json') printData({ ok, findings }, 'json');
  else process.stdout.write(formatFindings(findings));
  return ok ? 0 : 1;
}

/** A check that fails stops none that can do without it. */
export async function diagnose(flags: DoctorFlags): Promise<Finding[]> {
  const startedAt = clock.now();
  const [exam, keys] = await Promise.all([Inspection.of(flags), readKeyFiles(flags)]);
  const clocks = checkCommitClocks(exam, startedAt, clock.now());
  const { signing } = keys;
  // A host may take signed commits only.
  const store = signingStore({ signing: signing && (() => signing), committer: committerFrom(flags) });
  const findings = [...exam.findings];
  const { cluster, probeBranch } = flags;
  for (const remote of exam.writableRepos)
    findings.push(...(await checkWriting({ remote, store, cluster, probeBranch, isStateRepo: remote !== exam.main })));
  findings.push(...(await checkHosts(flags, exam.writableRepos)));
  findings.push(...(await checkKeys(exam, keys)), ...checkBudget(exam));
  return [...findings, ...(flags.cluster === undefined ? [] : await checkCluster(exam)), ...clocks];
}

async function checkCluster({ flags, work }: Inspection): Promise<Finding[]> {
  let kube;
  try {
    kube = connect({ kubeconfig: flags.kubeconfig, context: flags.context, clock });
    const rbac = await checkRbac(kube, flags.systemNamespace, work);
    return [...rbac, checkServerClock(clock.now(), await serverTime(kube), clock.now())];
  } catch (error) {
    return [
      failure('kubernetes', messageOf(error), "Check --kubeconfig and --context, or run doctor in the agent's pod."),
    ];
  } finally {
    kube?.close();
  }
}

export function formatFindings(findings: readonly Finding[]): string {
  const width = Math.max(...findings.map(({ check }) => check.length));
  const lines = findings.flatMap(({ status, check, message, mend }) => {
    const lead = `${(status === 'failure' ? 'FAILURE' : status).padEnd(7)}  ${check.padEnd(width)}  `;
    return [lead + printable(message), ...(mend ? [`${' '.repeat(lead.length)}-> ${printable(mend)}`] : [])];
  });
  const count = (status: Finding['status']): string =>
    plural(findings.filter((each) => each.status === status).length, status);
  return `${lines.join('\n')}\n\n${count('failure')}, ${count('warning')}\n`;
}
