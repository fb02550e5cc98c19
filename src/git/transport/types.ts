export type GitService = 'git-upload-pack' | 'git-receive-pack';

/** Carries git's stateless requests. Each call gives the whole answer, or throws. */
export interface GitTransport {
  /** Sends one request: a listing or a fetch to upload-pack, a push to receive-pack. */
  request(service: GitService, body: Buffer, signal?: AbortSignal): Promise<Buffer>;
  /** What a service says it can do. Unless it answers in protocol version 2, that comes with every ref. */
  advertise(service: GitService, signal?: AbortSignal): Promise<Buffer>;
  /** Takes this transport's credentials out of a text that the remote wrote. */
  redact(text: string): string;
}
