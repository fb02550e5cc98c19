import { DEFAULT_STALL_TIMEOUT_MS, Network } from '../net/network.js';
import { parseLocation } from './location.js';
import { WireRemote } from './protocol/wire-remote.js';
import type { Remote, RemoteOptions } from './remote.js';
import { HttpTransport } from './transport/http.js';
import { LocalTransport } from './transport/local.js';
import { SshTransport } from './transport/ssh.js';

/** Opens an http(s), ssh or file URL, or a local path. No request is sent until the first call. */
export function openRemote(location: string, options: RemoteOptions = {}): Remote {
  const parsed = parseLocation(location);
  const { stallTimeoutMs = DEFAULT_STALL_TIMEOUT_MS, network = new Network() } = options;
  switch (parsed.kind) {
    case 'http':
      return new WireRemote(parsed.url, new HttpTransport(parsed, { ...options, network, stallTimeoutMs }));
    case 'ssh':
      return new WireRemote(parsed.url, new SshTransport(parsed, { ...options, network, stallTimeoutMs }));
    case 'local':
      return new WireRemote(parsed.path, new LocalTransport(parsed.path, stallTimeoutMs));
  }
}
