/** A Clock on the global timers, so that vitest's fake timers advance it. */
export const clock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  random: () => 0.5,
  sleep: (ms, signal) =>
    new Promise((resolve) => {
      const wake = () => (clearTimeout(timer), signal?.removeEventListener('abort', wake), resolve());
      const timer = setTimeout(wake, signal?.aborted ? 0 : Math.min(Math.ceil(ms), 2 ** 31 - 1));
      signal?.addEventListener('abort', wake);
    }),
};
