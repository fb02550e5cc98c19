// What follows from `lookup` finding only the release's own objects.
import { describeResource } from '../../api/kubernetes/identity.js';
import { type Json, stringAt } from '../../base/json.js';
import type { Get } from './api-server.js';
import { rewritten } from './archive.js';
import type { ChartInputs } from './contents.js';
import { rewriteCalls } from './masking/calls.js';

type Objects = readonly { readonly value: Json }[];

/** Whether a `lookup` is for one of the release's objects, which an install cannot find on a real cluster either. */
export function isForOwnObject({ kind, name }: Get, objects: Objects): boolean {
  // Charts look for an earlier version of themselves, which may have been another kind of workload.
  const isAnyKind = name !== undefined && ['Deployment', 'StatefulSet', 'DaemonSet'].includes(kind);
  return objects.some(
    ({ value }) =>
      (isAnyKind || stringAt(value, 'kind') === kind) &&
      (name === undefined || stringAt(value, 'metadata', 'name') === name),
  );
}

/** Describes what a chart looked for in vain, and might have found on a real cluster. */
export function missedLookups(gets: readonly Get[], objects: Objects, showsNames: boolean): string[] {
  const describe = ({ kind, namespace, name }: Get): string => {
    if (name === undefined) return `a list of ${kind} objects`;
    return showsNames ? describeResource({ kind, namespace, name }) : `a ${kind}`;
  };
  return [...new Set(gets.filter((get) => !get.isFound && !isForOwnObject(get, objects)).map(describe))].sort();
}

export const ABOUT_PASSWORDS = /password|secret|credential/i;

const CHECK = 'include "gitmada.fail"';
const CHECK_DEFINITION = `{{define "gitmada.fail"}}{{if not (regexMatch "(?i)${ABOUT_PASSWORDS.source}" .)}}{{fail .}}{{end}}{{end}}`;

/** A copy of the chart in which `fail` does nothing if its message is about passwords. */
export function withoutPasswordChecks(inputs: ChartInputs): ChartInputs {
  const files = rewritten(inputs.files, (path, content) => {
    if (!path.includes('/templates/') || !content.includes('fail')) return content;
    // Latin-1 keeps every byte, even in a file that is not valid UTF-8.
    const text = content.toString('latin1');
    const edited = rewriteCalls(text, (name) => (name === 'fail' ? { name: CHECK } : undefined));
    return edited === text ? content : Buffer.from(edited + CHECK_DEFINITION, 'latin1');
  });
  return { ...inputs, files };
}
