const SHORTEST_SECONDS = 10;
/** Heartbeats to the gateway cost the git host nothing, so their period is the same at any fleet size. */
export const GATEWAY_HEARTBEAT_SECONDS = 8;

/**
 * How often an agent pushes a heartbeat, and whether it "takes turns": delays each report until its own time slot, so
 * that many agents that share a repository do not push at once.
 */
export interface HeartbeatSettings {
  readonly heartbeatSeconds: number;
  /** Read this through the function `takesTurns`, because an absent field does not always mean false. */
  readonly takesTurns?: boolean;
}

/** Rounds a heartbeat period up to 10, 20, 40, 80… seconds. */
export function derivedPeriod(neededSeconds: number): number {
  return SHORTEST_SECONDS * 2 ** Math.max(0, Math.ceil(Math.log2(neededSeconds / SHORTEST_SECONDS)));
}

/**
 * Whether the agent delays each report until its own time slot. Release 0.1.0 did not write the field `takesTurns`. If
 * the field is absent, the answer is yes for the periods that the hub derives for a busy repository: 20, 40, 80…
 * seconds.
 */
export function takesTurns({ heartbeatSeconds, takesTurns: stated }: HeartbeatSettings): boolean {
  return stated ?? (heartbeatSeconds > SHORTEST_SECONDS && derivedPeriod(heartbeatSeconds) === heartbeatSeconds);
}

/**
 * The settings that the hub derives from a repository's push budget: the pushes per minute that it allows. If the
 * budget forces a period above the minimum, it has no room for unscheduled reports either, so the agents take turns.
 */
export function derivedHeartbeat(neededSeconds: number): HeartbeatSettings {
  const heartbeatSeconds = derivedPeriod(neededSeconds);
  return { heartbeatSeconds, takesTurns: heartbeatSeconds > SHORTEST_SECONDS || undefined };
}

/**
 * The settings for a period that the user chose. Such an agent reports at once. `takesTurns: false` is written only for
 * periods at which an absent field would mean true.
 */
export function chosenHeartbeat(heartbeatSeconds: number): HeartbeatSettings {
  return { heartbeatSeconds, takesTurns: takesTurns({ heartbeatSeconds }) ? false : undefined };
}
