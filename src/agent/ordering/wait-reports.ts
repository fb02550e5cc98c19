// Completes the reports of waiting objects from the report of what they wait for.
import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import { hasFailedAsDependency, healthStateOf } from '../../api/protocol/health-state.js';
import type { WorkReport, WorkReports } from '../../api/protocol/report.js';
import type { AgentWorkReport } from '../apply/results.js';

type Works = ReadonlyMap<ResourceKey, AgentWorkReport>;

export const isWaiting = ({ reason }: WorkReport): boolean => reason === 'AwaitingDependency';

/** For each waiting object, the end of its chain of waits. That may itself be waiting, for the hub. */
function rootsOf(works: Works): Map<ResourceKey, ResourceKey> {
  const roots = new Map<ResourceKey, ResourceKey>();
  for (const start of works.keys()) {
    const chain = new Set<ResourceKey>();
    let key = start;
    for (let next; (next = works.get(key)?.waitsFor) !== undefined && !roots.has(key) && !chain.has(key); key = next)
      chain.add(key);
    for (const each of chain) roots.set(each, roots.get(key) ?? key);
  }
  return roots;
}

/**
 * Whether some object waits for one that is on its way to being healthy, so that `--once` should stay. A Job that needs
 * a report in order to start goes first.
 */
export function awaitsProgress(works: Works): boolean {
  if ([...works.values()].some(({ reason }) => reason === 'Starting')) return false;
  return [...rootsOf(works).values()].some((root) => {
    const report = works.get(root);
    return report?.applied === true && healthStateOf(report) === 'Progressing';
  });
}

/**
 * Adds to each wait why the dependency is not healthy. The start of a wait is taken from the report that the status
 * branch shows, so that it outlasts a restart.
 */
export function withCausesOfWaits(works: Works, shown: WorkReports | undefined): Works {
  const roots = rootsOf(works);
  const completed = (key: ResourceKey, report: AgentWorkReport): AgentWorkReport => {
    const before = shown?.get(key);
    const since = (before?.work === report.work ? before.since : undefined) ?? report.since;
    const root = roots.get(key);
    const cause = root === undefined ? undefined : works.get(root);
    if (root === undefined || !cause) return { ...report, since };
    const reason = hasFailedAsDependency(cause) ? 'DependencyFailed' : report.reason;
    return { ...report, since, reason, message: `${report.message} ${describeCause(root, cause)}` };
  };
  return new Map([...works].map(([key, report]) => [key, isWaiting(report) ? completed(key, report) : report]));
}

function describeCause(key: ResourceKey, { message, applied }: WorkReport): string {
  const name = describeKey(key);
  if (message === undefined) return `${name} is not ${applied ? 'healthy' : 'applied'} yet.`;
  return message.includes(name) ? message : `${name}: ${message}`;
}
