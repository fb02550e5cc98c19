import { diagnose } from '../../admin/doctor/diagnose.js';
import type { Finding } from '../../admin/doctor/finding.js';
import type { DoctorFlags } from '../../admin/doctor/inspection.js';
import { printable } from '../../base/table.js';
import { plural } from '../../base/words.js';
import { printData } from '../output.js';

export async function doctor(flags: DoctorFlags & { readonly output: string }): Promise<number> {
  const hubAgeKeys = flags.cluster === undefined ? process.env.SOPS_AGE_KEY_FILE || undefined : undefined;
  const findings = await diagnose({ ...flags, ageKeyFile: flags.ageKeyFile ?? hubAgeKeys });
  const ok = !findings.some(({ status }) => status === 'failure');
  if (flags.output === 'json') printData({ ok, findings }, 'json');
  else process.stdout.write(formatFindings(findings));
  return ok ? 0 : 1;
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
