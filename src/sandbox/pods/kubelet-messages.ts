// Texts as a kubelet with containerd writes them. Tools read these, so they must not be reworded.
import { type JsonObject, numberAt, objectAt, objectsAt, stringAt, valueAt } from '../../base/json.js';

/** The sandbox's registry has every image, except those whose tag is `missing` or ends in `-missing`. */
export function isMissingImage(image: string): boolean {
  return /:([\w.-]*-)?missing(@|$)/.test(image);
}

export function pullError(image: string): string {
  const [first = '', ...rest] = image.split('/');
  const hasRegistry = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost');
  const named = hasRegistry ? image : `docker.io/${rest.length > 0 ? '' : 'library/'}${image}`;
  const full = /[:@][^/]*$/.test(named) ? named : `${named}:latest`;
  return `rpc error: code = NotFound desc = failed to pull and unpack image "${full}": failed to resolve reference "${full}": ${full}: not found`;
}

export function describePod(pod: JsonObject): string {
  const field = (name: string): string => stringAt(pod, 'metadata', name) ?? '';
  return `${field('name')}_${field('namespace')}(${field('uid')})`;
}

/** A duration of under an hour as Go prints it, such as `200ms`, `40s` or `5m0s`. */
export function goDuration(ms: number): string {
  if (ms < 1000) return `${ms}ms`;
  const seconds = `${(ms % 60_000) / 1000}s`;
  return ms < 60_000 ? seconds : `${Math.floor(ms / 60_000)}m${seconds}`;
}

/** What a failed probe printed. As on a real node, the text for a TCP probe has an address that differs by pod. */
export function probeOutput(pod: JsonObject, container: JsonObject, probe: JsonObject): string {
  if (objectAt(probe, 'httpGet')) return 'HTTP probe failed with statuscode: 503';
  if (objectAt(probe, 'grpc')) return 'service unhealthy (responded with "NOT_SERVING")';
  if (!objectAt(probe, 'tcpSocket')) return '';
  const written = valueAt(probe, 'tcpSocket', 'port');
  const named = objectsAt(container, 'ports').find(({ name }) => name === written);
  const port = numberAt(named, 'containerPort') ?? numberAt(probe, 'tcpSocket', 'port') ?? 0;
  const host = Number.parseInt(stringAt(pod, 'metadata', 'uid')?.slice(0, 2) ?? '', 16) || 1;
  return `dial tcp 10.244.0.${host}:${port}: connect: connection refused`;
}

export function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');
}
