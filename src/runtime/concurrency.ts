/** Requests in flight. A loopback API server gets no faster beyond this. */
const CONCURRENCY = 16;

/** Runs `task` on each item, several at a time, starting none once `stop` says so. `task` must not throw. */
export async function inParallel<Item>(
  items: readonly Item[],
  stop: () => boolean,
  task: (item: Item) => Promise<void>,
): Promise<void> {
  const queue = items.values();
  const worker = async (): Promise<void> => {
    for (const item of queue) if (!stop()) await task(item);
  };
  await Promise.all(Array.from({ length: Math.min(CONCURRENCY, items.length) }, worker));
}
