import { expect, it } from 'vitest';
import { FetchTimeout } from '../../src/fleet/soft-timeout.js';
import { GitError } from '../../src/git/errors.js';

it('waits once for a repository that hangs on fetches, and in full for one that is only slow', async () => {
  let [time, waited] = [0, 0];
  const sleep = async (ms) => void ((time += ms), (waited += ms));
  const timeout = new FetchTimeout(10, { elapsed: () => time, sleep });
  const fetches = [];
  const ask = () => timeout.run(() => new Promise((resolve, reject) => fetches.push({ resolve, reject })));
  const later = async (end) => {
    time += 60;
    end(fetches.at(-1));
    await new Promise(setImmediate);
  };

  expect(await ask()).toBe(false);
  expect(await ask()).toBe(false);
  expect(fetches.length).toBe(1);
  expect(waited).toBe(10);
  await later(({ reject }) => reject(new GitError('Unreachable', 'Stalled.')));
  expect(await ask()).toBe(false);
  expect(fetches.length).toBe(2);
  expect(waited).toBe(10);
  await later(({ resolve }) => resolve());
  const slow = ask();
  await later(({ resolve }) => resolve());
  expect(await slow).toBe(true);
});
