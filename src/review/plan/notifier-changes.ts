import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import type { Notifier } from '../../api/source/notifier.js';
import type { PlanItem } from './types.js';

export function notifierChanges(before: readonly Notifier[] = [], after: readonly Notifier[] = []): PlanItem[] {
  const item = ({ name }: Notifier, reason: string, message: string): PlanItem => ({
    resource: { apiVersion: API_VERSIONS.gitmada, kind: 'Notifier', name },
    clusters: [],
    reason,
    message,
  });
  const earlier = new Map(before.map(({ name, digest }) => [name, digest]));
  return [
    ...after
      .filter(({ name, digest }) => earlier.get(name) !== digest)
      .map((each) =>
        earlier.has(each.name)
          ? item(each, 'NotifierChanged', `The Notifier changes, and sends a test message (${each.type})`)
          : item(each, 'NotifierAdded', `The Notifier is added, and sends a test message (${each.type})`),
      ),
    ...before
      .filter(({ name }) => !after.some((each) => each.name === name))
      .map((each) => item(each, 'NotifierRemoved', 'The Notifier is removed, and sends nothing more')),
  ];
}
