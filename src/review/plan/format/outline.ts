import { type Diagnostic, formatDiagnostic } from '../../../api/diagnostics.js';
import { describeResource } from '../../../api/kubernetes/identity.js';
import { plural } from '../../../base/words.js';
import type { RolloutSummary } from '../../../status/features/rollouts.js';
import { nameClusters, withoutSubject } from '../../../status/subjects.js';
import type { ManifestDiff, Plan, PlanEffects, PlanItem, PlannedMove } from '../types.js';

export interface OutlineEntry {
  /** The resource, clusters or file that the entry is about. */
  readonly subject?: string;
  readonly text: string;
  readonly diff?: readonly string[];
}

export interface OutlineSection {
  readonly title: string;
  readonly alarming?: boolean;
  readonly entries: readonly OutlineEntry[];
}

/** A plan's sections and wording, shared by the text and Markdown formats. */
export interface Outline {
  readonly headline: string;
  readonly sections: readonly OutlineSection[];
}

const counted = (count: number, noun: string): string[] => (count === 0 ? [] : [plural(count, noun)]);

export function outline(plan: Plan): Outline {
  const { anyway } = plan;
  const errors = plan.diagnostics.filter(({ severity }) => severity === 'error');
  const warnings = plan.diagnostics.filter(({ severity }) => severity !== 'error');
  const approvals = plan.risks.filter(({ needsApproval }) => needsApproval);
  const sections: OutlineSection[] = [
    { title: 'Why the hub is refusing the branch', alarming: true, entries: refusalEntries(plan) },
    { title: 'Errors', alarming: true, entries: errors.map(diagnosticEntry) },
    {
      title: 'Risks',
      alarming: true,
      entries: plan.risks.filter(({ needsApproval }) => !needsApproval).map(itemEntry),
    },
    { title: 'Needs approval (run gitmada approve)', alarming: true, entries: approvals.map(itemEntry) },
    { title: 'Placement', entries: placementEntries(plan) },
    { title: 'Restarts', entries: plan.restarts.map(itemEntry) },
    { title: 'Will wait', entries: plan.waits.map(itemEntry) },
    { title: 'Rollouts', entries: plan.rollouts.map(rolloutEntry) },
    { title: 'Manifests', entries: plan.diffs.map(diffEntry) },
    { title: 'Warnings', entries: warnings.map(diagnosticEntry) },
    { title: 'Not evaluated', entries: plan.unevaluated.map(itemEntry) },
    {
      title: 'Happens even without this change',
      entries: [...anyway.risks.map(itemEntry), ...placementEntries(anyway), ...anyway.diffs.map(diffEntry)],
    },
    { title: 'Already waiting', entries: anyway.waits.map(itemEntry) },
  ];
  const headline = [...refusalHeadline(plan), headlineOf(plan, errors.length)].join(' ');
  return { headline, sections: sections.filter(({ entries }) => entries.length > 0) };
}

/** The branch's name is left out, because the Markdown format does not escape the headline. */
function refusalHeadline({ refusal, accepted }: Plan): string[] {
  if (!refusal) return [];
  const isFixed = accepted && !refusal.onlyHubKnows;
  return [
    `The hub is refusing the source branch${isFixed ? ' because of an error that the proposed source no longer has' : ''}.`,
  ];
}

/**
 * The errors for which the hub refuses the branch. Those that the proposed source also has are listed under Errors
 * instead.
 */
function refusalEntries({ refusal, diagnostics }: Plan): OutlineEntry[] {
  const listed = new Set(diagnostics.map(({ message }) => message));
  return (refusal?.diagnostics ?? []).filter(({ message }) => !listed.has(message)).map(diagnosticEntry);
}

function headlineOf({ accepted, changed, risks, placements, diffs, waits, fleet }: Plan, errors: number): string {
  if (!accepted) return 'The hub would refuse this source, and carry on from the last good one.';
  if (!changed && errors === 0) return 'This change does nothing to the fleet.';
  const touched = new Set(
    [...risks, ...fleet, ...diffs, ...placements.flatMap(({ moves }) => moves)].flatMap(({ clusters }) => clusters),
  );
  const counts = [
    ...counted(errors, 'error'),
    ...(risks.length === 0 ? ['No risks'] : counted(risks.length, 'risk')),
    ...counted(placements.length + fleet.length, 'placement change'),
    ...counted(diffs.length, 'manifest change'),
    ...counted(waits.length, 'wait'),
  ];
  const line = [counts.join(', ').toLowerCase(), ...counted(touched.size, 'cluster')].join(', on ');
  return `${line.slice(0, 1).toUpperCase()}${line.slice(1)}.`;
}

function itemEntry({ resource, clusters, message }: PlanItem): OutlineEntry {
  const where = clusters.length > 0 ? nameClusters(clusters) : undefined;
  const subject = [resource && describeResource(resource), where].filter(Boolean).join(' on ');
  return { subject: subject || undefined, text: withoutSubject(message, resource) };
}

export function rolloutEntry({ name, state, stage, message }: RolloutSummary): OutlineEntry {
  return {
    subject: `Rollout ${name}`,
    text: [stage ? `${state} at stage ${stage}` : state, message].filter(Boolean).join('. '),
  };
}

function diagnosticEntry(diagnostic: Diagnostic): OutlineEntry {
  const { file, line } = diagnostic;
  const subject = file === undefined || line === undefined ? file : `${file}:${line}`;
  return { subject, text: formatDiagnostic({ ...diagnostic, file: undefined }) };
}

function placementEntries({ fleet, placements }: PlanEffects): OutlineEntry[] {
  return [
    ...fleet.map(itemEntry),
    ...placements.map(({ resource, moves }) => ({
      subject: describeResource(resource),
      text: moves.map(describeMove).join(moves.every(({ clusters }) => clusters.length === 1) ? ', ' : '; '),
    })),
  ];
}

function describeMove({ clusters, from, to, held }: PlannedMove): string {
  const counts = from !== true && to !== true && Boolean(from || to);
  const change = counts
    ? `${from ?? 0}→${to ?? 0}${clusters.length > 1 ? ' each' : ''}`
    : to === null
      ? 'removed'
      : 'added';
  return `${nameClusters(clusters)} ${change}${held ? ' (waits)' : ''}`;
}

function diffEntry({ resource, clusters, action, held, lines }: ManifestDiff): OutlineEntry {
  const where = clusters.length > 0 ? `on ${nameClusters(clusters)}` : 'for the runs that the hub fires';
  const text = `${action === 'create' ? 'new' : 'changed'} ${where}${held ? ' (waits)' : ''}`;
  return { subject: describeResource(resource), text, diff: lines };
}
