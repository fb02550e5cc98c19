/** Returns a function that runs each task once all earlier ones have ended, whether or not they failed. */
export function oneAtATime(): <Result>(task: () => Result | Promise<Result>) => Promise<Result> {
  let last: Promise<unknown> = Promise.resolve();
  return (task) => {
    const result = last.then(task);
    last = result.catch(() => undefined);
    return result;
  };
}
