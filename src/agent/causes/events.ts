import { stringAt } from '../../base/json.js';
import { messageIn, timeAt } from './cause.js';

/** What is kept of a Kubernetes Event. */
export interface SeenEvent {
  readonly reason: string;
  readonly message: string;
  /** The name of the container, if the Event is about one. */
  readonly container?: string;
  readonly firstAt: number;
  readonly lastAt: number;
}

/** The kubelet and most controllers write `lastTimestamp`. The scheduler writes `eventTime`, and repeats as a `series`. */
export function readEvent(event: unknown): SeenEvent {
  const firstAt =
    timeAt(event, 'firstTimestamp') || timeAt(event, 'eventTime') || timeAt(event, 'metadata', 'creationTimestamp');
  return {
    reason: stringAt(event, 'reason') ?? '',
    message: messageIn(event).replace(/^\(combined from similar events\): /, ''),
    container: /\{(.+)\}$/.exec(stringAt(event, 'involvedObject', 'fieldPath') ?? '')?.[1],
    firstAt,
    lastAt: Math.max(firstAt, timeAt(event, 'lastTimestamp'), timeAt(event, 'series', 'lastObservedTime')),
  };
}

export function latestEvent(
  events: readonly SeenEvent[],
  matches: (event: SeenEvent) => boolean,
): SeenEvent | undefined {
  return events.filter(matches).toSorted((a, b) => b.lastAt - a.lastAt)[0];
}
