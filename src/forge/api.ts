export interface Comment {
  readonly id: number;
  readonly author: string | undefined;
  readonly body: string;
}

export interface CommitStatus {
  readonly state: 'pending' | 'success' | 'failure' | 'superseded';
  readonly description: string;
}

/** Where a status goes. The name tells it from other statuses on the commit. */
export interface StatusKey {
  readonly commit: string;
  readonly branch: string;
  readonly name: string;
}

/** One project on a forge. Each call is made once, and fails with a ForgeError. */
export interface Forge {
  /** The login of whoever the token belongs to. */
  self(): Promise<string>;
  comments(pullRequest: number): Promise<Comment[]>;
  addComment(pullRequest: number, body: string): Promise<void>;
  editComment(pullRequest: number, id: number, body: string): Promise<void>;
  deleteComment(pullRequest: number, id: number): Promise<void>;
  status(slot: StatusKey): Promise<CommitStatus | undefined>;
  setStatus(slot: StatusKey, status: CommitStatus): Promise<void>;
}

export type StateNames = Readonly<Record<CommitStatus['state'], string>>;

/** The newest of the statuses in one slot. A state that gitmada never posts counts as none. */
export function latestStatus(
  history: readonly { id: number; state?: string; description?: string | null }[],
  names: StateNames,
): CommitStatus | undefined {
  const [latest] = history.toSorted((a, b) => b.id - a.id);
  const state = (Object.keys(names) as (keyof StateNames)[]).find((each) => names[each] === latest?.state);
  return state && { state, description: latest?.description ?? '' };
}
