import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Search, SearchResult } from './campaign.js';

export interface Searcher {
  /** Must not be called again until the previous search has finished. */
  search(task: Search): Promise<SearchResult>;
  stop?(): void;
}

/** Runs searches in a child process, in which any one of `mutants` can be switched on for a search. */
export function forkSearcher(mutants: readonly string[], execPath = process.execPath): Searcher {
  const execArgv = ['--import', new URL('../support/typescript.js', import.meta.url).href];
  const worker = fork(new URL('./worker.ts', import.meta.url), mutants, { execPath, execArgv });
  const exited = once(worker, 'exit');
  const failure = async () => Promise.reject(new Error(`The simulation's process exited with ${(await exited)[0]}.`));
  return {
    async search(task) {
      worker.send(task);
      return (await Promise.race([once(worker, 'message'), failure()]))[0];
    },
    stop: () => worker.disconnect(),
  };
}
