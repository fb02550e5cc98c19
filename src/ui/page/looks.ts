import type { CellState, Look } from '../protocol.js';

interface LookInfo {
  /** Keeps the looks apart for people who cannot tell the colours apart. */
  readonly sign: string;
  readonly label: string;
  /** What a wide cell says in place of the sign, if it has no count. */
  readonly note?: string;
  /** The state that counts and filters this look, if it is not a state itself. */
  readonly state?: CellState;
}

/** Worst first. */
export const LOOKS: Readonly<Record<Look, LookInfo>> = {
  Outage: { sign: '▼', label: 'Outage', state: 'Unhealthy' },
  Failed: { sign: '✕', label: 'Failed' },
  Unhealthy: { sign: '!', label: 'Unhealthy' },
  UpdateStuck: { sign: '↻', label: 'Update stuck', state: 'Unhealthy' },
  Held: { sign: 'II', label: 'Held' },
  NotPlaced: { sign: '∅', label: 'Not placed' },
  Deleting: { sign: '−', label: 'Deleting' },
  Leaving: { sign: '→', label: 'Leaving', note: 'leaving' },
  ToDelete: { sign: '→', label: 'To delete', note: 'to delete', state: 'Leaving' },
  Kept: { sign: '=', label: 'To keep', note: 'to keep', state: 'Leaving' },
  Silent: { sign: '?', label: 'Silent' },
  Pending: { sign: '○', label: 'Pending' },
  Progressing: { sign: '◐', label: 'Progressing' },
  Healthy: { sign: '✓', label: 'Healthy' },
  NoStatus: { sign: '~', label: 'No status', note: 'no status' },
};

export const ALL_LOOKS = Object.keys(LOOKS) as Look[];
export const stateOf = (look: Look): CellState => LOOKS[look].state ?? (look as CellState);
export const CELL_STATES = [...new Set(ALL_LOOKS.filter((look) => look === stateOf(look)).map(stateOf))];
export const rankOf = (look: Look): number => ALL_LOOKS.indexOf(look);

const LOOK_OF_OTHER_STATES = new Map<string, Look>([
  ['Refused', 'Failed'],
  ['Halted', 'Failed'],
  ['Stuck', 'Unhealthy'],
  ['Warning', 'Unhealthy'],
  ['Waiting', 'Held'],
  ['Skipped', 'Silent'],
  ['Queued', 'Pending'],
  ['Complete', 'Healthy'],
]);

/** The look and label for any state name, such as a Rollout's `Halted`. An unknown name looks like Progressing. */
export function describeState(word: string): { look: Look; label: string } {
  const look = ALL_LOOKS.find((each) => each === word);
  return look
    ? { look, label: LOOKS[look].label }
    : { look: LOOK_OF_OTHER_STATES.get(word) ?? 'Progressing', label: word };
}
