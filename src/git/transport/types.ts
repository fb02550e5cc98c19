export type GitService = 'git-upload-pack' | 'git-receive-pack';

/** Carries git's stateless requests. Each call returns the complete response, or throws. */
export interface GitTransport {
  /** Sends one request: a listing or a fetch to upload-pack, a push to receive-pack. */
  request(service: GitService, body: Buffer, signal?: AbortSignal): Promise<Buffer>;
  /** Fetches the service's advertisement: its capabilities and, unless it uses protocol version 2, every ref. */
  advertise(service: GitService, signal?: AbortSignal): Promise<Buffer>;
  /** Removes this transport's credentials from text that the server sent. */
  redact(text: string): string;
}
