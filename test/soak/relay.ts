import { readFileSync, writeFileSync } from 'node:fs';
import { startRelay } from '../support/tcp-relay.js';

/**
 * Starts a TCP relay to a member's API server, and writes a kubeconfig that uses it. `cut` closes every connection,
 * including watches.
 */
export async function relayTo(member, kubeconfig) {
  const text = readFileSync(member.agentKubeconfig, 'utf8');
  const [address, upstream] = /127\.0\.0\.1:(\d+)/.exec(text);
  const { port, cut } = await startRelay(Number(upstream));
  writeFileSync(kubeconfig, text.replace(address, `127.0.0.1:${port}`), { mode: 0o600 });
  return { kubeconfig, cut };
}
