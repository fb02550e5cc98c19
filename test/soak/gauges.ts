import { existsSync, mkdirSync, readFileSync, readdirSync, readlinkSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';

const PROBE = new URL('probe.js', import.meta.url).href;
const ANSWER_MS = 60_000;

/** Returns `otherwise` if the file or process that `read` looks at has disappeared meanwhile. */
function unlessGone(read, otherwise) {
  try {
    return read();
  } catch (error) {
    if (['ENOENT', 'ESRCH'].includes(error.code)) return otherwise;
    throw error;
  }
}

export function usageOf(dir) {
  const usage = { disk: 0, files: 0 };
  for (const entry of unlessGone(() => readdirSync(dir, { withFileTypes: true }), [])) {
    const path = join(dir, entry.name);
    const inner = entry.isDirectory() ? usageOf(path) : { disk: unlessGone(() => statSync(path).size, 0), files: 0 };
    usage.disk += inner.disk;
    usage.files += inner.files + 1;
  }
  return usage;
}

function handlesOf(pid) {
  const targets = readdirSync(`/proc/${pid}/fd`).map((fd) =>
    unlessGone(() => readlinkSync(`/proc/${pid}/fd/${fd}`), ''),
  );
  const parentOf = (each) =>
    /.*\) \S (\d+)/s.exec(unlessGone(() => readFileSync(`/proc/${each}/stat`, 'utf8'), ''))?.[1];
  return {
    descriptors: targets.length,
    sockets: targets.filter((target) => target.startsWith('socket:')).length,
    children: readdirSync('/proc').filter((each) => /^\d+$/.test(each) && parentOf(each) === String(pid)).length,
  };
}

/**
 * Calls `start(env, folder)` to start a daemon with `folder` as its home, cache and temporary folder. Returns a
 * function that takes one sample of the daemon.
 */
export function gauged(name, root, start) {
  const folder = join(root, 'homes', name);
  const sampleFile = join(root, `${name}.sample`);
  mkdirSync(folder, { recursive: true });
  const homes = { HOME: folder, TMPDIR: folder, XDG_CACHE_HOME: folder };
  const daemon = start({ ...homes, NODE_OPTIONS: `--import=${PROBE}`, SOAK_SAMPLE_FILE: sampleFile }, folder);
  return async () => {
    rmSync(sampleFile, { force: true });
    if (daemon.running) process.kill(daemon.pid, 'SIGUSR2');
    for (const deadline = performance.now() + ANSWER_MS; !existsSync(sampleFile); await delay(50)) {
      if (daemon.running && performance.now() < deadline) continue;
      throw new Error(
        `${name} has ${daemon.running ? 'hung' : 'exited'}. Its log ends:\n${(await daemon.log()).slice(-3000)}`,
      );
    }
    return { ...JSON.parse(readFileSync(sampleFile, 'utf8')), ...handlesOf(daemon.pid), ...usageOf(folder) };
  };
}

/** The size in bytes of the ConfigMaps that an agent keeps in its cluster. */
export async function inventoryOf(fleet, member) {
  const { items } = await fleet.live(member, '/api/v1/namespaces/gitmada-system/configmaps');
  return JSON.stringify(items.map(({ data, binaryData }) => [data, binaryData])).length;
}
