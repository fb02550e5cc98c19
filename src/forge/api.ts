export interface Comment {
  readonly id: number;
  readonly author: string | undefined;
  readonly body: string;
}

export interface CommitStatus {
  readonly state: 'pending' | 'success' | 'failure' | 'superseded';
  readonly description: string;
}

/** Identifies one status. `name` distinguishes it from other checks on the same commit. */
export interface StatusKey {
  readonly commit: string;
  readonly branch: string;
  readonly name: string;
}

/** One project on GitHub, GitLab or Gitea. Calls are not retried, and fail with a ForgeError. */
export interface Forge {
  /** The login name of the token's owner. */
  self(): Promise<string>;
  comments(pullRequest: number): Promise<Comment[]>;
  addComment(pullRequest: number, body: string): Promise<void>;
  editComment(pullRequest: number, id: number, body: string): Promise<void>;
  deleteComment(pullRequest: number, id: number): Promise<void>;
  status(key: StatusKey): Promise<CommitStatus | undefined>;
  setStatus(key: StatusKey, status: CommitStatus): Promise<void>;
}

export type StateNames = Readonly<Record<CommitStatus['state'], string>>;

/**
 * The newest status in a history, translated from the forge's state names. Undefined if its state is one that gitmada
 * never posts.
 */
export function latestStatus(
  history: readonly { id: number; state?: string; description?: string | null }[],
  names: StateNames,
): CommitStatus | undefined {
  const [latest] = history.toSorted((a, b) => b.id - a.id);
  const state = (Object.keys(names) as (keyof StateNames)[]).find((each) => names[each] === latest?.state);
  return state && { state, description: latest?.description ?? '' };
}
