const SHORTEST_SECONDS = 10;

/** How often an agent beats, and whether its reports wait for a turn. */
export interface HeartbeatSettings {
  readonly heartbeatSeconds: number;
  /** Read it with `takesTurns`, which knows what its absence means. */
  readonly takesTurns?: boolean;
}

/** The shortest of 10, 20, 40… seconds that is no shorter than this. */
export function derivedPeriod(neededSeconds: number): number {
  return SHORTEST_SECONDS * 2 ** Math.max(0, Math.ceil(Math.log2(neededSeconds / SHORTEST_SECONDS)));
}

/** Where the field is absent, as in all that release 0.1.0 wrote, periods of 20, 40, 80… seconds mean turns. */
export function takesTurns({ heartbeatSeconds, takesTurns: stated }: HeartbeatSettings): boolean {
  return stated ?? (heartbeatSeconds > SHORTEST_SECONDS && derivedPeriod(heartbeatSeconds) === heartbeatSeconds);
}

/** Clusters that are too many for the shortest period are also too many to push as they please. */
export function derivedHeartbeat(neededSeconds: number): HeartbeatSettings {
  const heartbeatSeconds = derivedPeriod(neededSeconds);
  return { heartbeatSeconds, takesTurns: heartbeatSeconds > SHORTEST_SECONDS || undefined };
}

/** A cluster with a period of its own reports at once. The field is left out where its absence says the same. */
export function chosenHeartbeat(heartbeatSeconds: number): HeartbeatSettings {
  return { heartbeatSeconds, takesTurns: takesTurns({ heartbeatSeconds }) ? false : undefined };
}
