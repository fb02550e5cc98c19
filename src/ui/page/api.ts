const RETRY_MS = 2000;
/** One of these in a cluster's message would turn the rest of the sentence around. */
const DIRECTION_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;

export async function fetchApi<Answer>(path: string): Promise<Answer> {
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(path === 'feed' ? 15_000 : 60_000) });
  if (!response.ok) throw new Error(await response.text());
  return JSON.parse((await response.text()).replace(DIRECTION_CONTROLS, ' ')) as Answer;
}

export interface Loaded<Answer> {
  readonly answer?: Answer;
  readonly error?: string;
}

/** Something that the server computes on request. It is fetched again when the fleet changes, one request at a time. */
export class Fetched<Answer> {
  #subject?: string;
  #loaded: Loaded<Answer> = {};
  /** The request that `#loaded` answers. */
  #request?: string;
  #isBusy = false;

  constructor(readonly onLoad: () => void) {}

  /** The latest answer about `subject`, which stays in use until the one for this path and version has arrived. */
  get(subject: string, path: string, version: string): Loaded<Answer> {
    if (subject !== this.#subject) [this.#subject, this.#loaded, this.#request] = [subject, {}, undefined];
    const request = `${version} ${path}`;
    if (request !== this.#request && !this.#isBusy) void this.#load(subject, path, request);
    return this.#loaded;
  }

  async #load(subject: string, path: string, request: string): Promise<void> {
    this.#isBusy = true;
    const loaded = await fetchApi<Answer>(path).then(
      (answer): Loaded<Answer> => ({ answer }),
      (error: unknown) => ({
        answer: this.#loaded.answer,
        error: error instanceof Error ? error.message : String(error),
      }),
    );
    this.#isBusy = false;
    if (subject === this.#subject) [this.#loaded, this.#request] = [loaded, request];
    if (loaded.error !== undefined) setTimeout(() => (this.#request = undefined), RETRY_MS);
    this.onLoad();
  }
}
