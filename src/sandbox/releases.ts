import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { mkdir, readFile, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../api/diagnostics.js';
import { run } from './process.js';

export const KUBERNETES_MINOR = '1.34';
export const KUBERNETES_VERSION = `v${KUBERNETES_MINOR}.3`;
export const ETCD_VERSION = 'v3.6.5';
export const KUBERNETES_PROGRAMS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'] as const;

export interface ReleaseOptions {
  /** Default `https://dl.k8s.io/release`. */
  readonly kubernetesUrl?: string;
  /** Default `https://github.com/etcd-io/etcd/releases/download`. */
  readonly etcdUrl?: string;
  /** A value of `process.platform`, and `arch` one of `process.arch`. Default: this machine's. */
  readonly platform?: string;
  readonly arch?: string;
  readonly onProgress?: (message: string) => void;
}

const GO_ARCHITECTURES: Readonly<Record<string, string>> = {
  x64: 'amd64',
  arm64: 'arm64',
  ppc64: 'ppc64le',
  s390x: 's390x',
};

/** Downloads the official builds of Kubernetes and etcd into `bin`, and checks each against its published SHA-256. */
export async function downloadReleases(bin: string, options: ReleaseOptions): Promise<void> {
  const { platform = process.platform, arch = process.arch, onProgress } = options;
  const { kubernetesUrl = 'https://dl.k8s.io/release' } = options;
  const { etcdUrl = 'https://github.com/etcd-io/etcd/releases/download' } = options;
  if (platform !== 'linux') {
    throw new Error(
      `Kubernetes publishes its servers for Linux only, and this is ${platform}. Use a Linux VM, container or WSL 2.`,
    );
  }
  const goArch = GO_ARCHITECTURES[arch];
  if (!goArch)
    throw new Error(
      `Kubernetes publishes no servers for ${arch} processors. Use a machine with one of: ${Object.keys(GO_ARCHITECTURES).join(', ')}.`,
    );
  await mkdir(bin, { recursive: true });

  for (const program of KUBERNETES_PROGRAMS) {
    onProgress?.(`Downloading ${program} ${KUBERNETES_VERSION}`);
    const url = `${kubernetesUrl}/${KUBERNETES_VERSION}/bin/linux/${goArch}/${program}`;
    await downloadChecked(url, `${url}.sha256`, join(bin, program));
  }

  onProgress?.(`Downloading etcd ${ETCD_VERSION}`);
  const folder = `etcd-${ETCD_VERSION}-linux-${goArch}`;
  const archive = join(bin, `${folder}.tar.gz`);
  await downloadChecked(
    `${etcdUrl}/${ETCD_VERSION}/${folder}.tar.gz`,
    `${etcdUrl}/${ETCD_VERSION}/SHA256SUMS`,
    archive,
  );
  await run('tar', ['-xzf', archive, '-C', bin, '--no-same-owner', '--strip-components=1', `${folder}/etcd`]);
  await rm(archive);
}

async function downloadChecked(url: string, checksumUrl: string, file: string): Promise<void> {
  const sumsFile = `${file}.sums`;
  await download(checksumUrl, sumsFile);
  const expected = checksumOf(basename(file), await readFile(sumsFile, 'utf8'));
  await rm(sumsFile);
  if (!expected)
    throw new Error(
      `${checksumUrl} holds no checksum for ${basename(file)}. Without it, a download cannot be verified.`,
    );
  const actual = await download(url, file);
  if (actual !== expected)
    throw new Error(`${url} has the checksum ${actual}, but ${expected} is published. Try again.`);
}

/**
 * Finds a file's checksum. Kubernetes publishes only the checksum, and etcd a line for each file in `sha256sum` format.
 */
function checksumOf(name: string, published: string): string | undefined {
  for (const line of published.split('\n')) {
    const [, sum, file = name] = /^([0-9a-f]{64})(?:\s+\*?(\S+))?$/.exec(line.trim()) ?? [];
    if (sum && file === name) return sum;
  }
  return undefined;
}

/** Downloads `url` to `file`, and returns the file's SHA-256. */
async function download(url: string, file: string): Promise<string> {
  const hash = createHash('sha256');
  try {
    const { ok, status, body } = await fetch(url);
    if (!ok || !body) {
      await body?.cancel();
      throw new Error(`HTTP ${status}`);
    }
    const hashed = async function* (): AsyncGenerator<Uint8Array> {
      for await (const chunk of body as AsyncIterable<Uint8Array>) {
        hash.update(chunk);
        yield chunk;
      }
    };
    await pipeline(hashed, createWriteStream(file, { mode: 0o755 }));
  } catch (error) {
    // fetch says only "fetch failed", and keeps the reason in the cause.
    const reason = error instanceof Error ? (error.cause ?? error) : error;
    throw new Error(`Cannot download ${url}: ${messageOf(reason)}`, { cause: error });
  }
  return hash.digest('hex');
}
