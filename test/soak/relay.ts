import { readFileSync, writeFileSync } from 'node:fs';
import { startRelay } from '../support/tcp-relay.js';

/**
 * Starts TCP relays to a member's API server and to the gateway, if any, and returns the agent's `flags` that use them.
 * `cut` closes every connection, including watches and polls.
 */
export async function relayTo(member, kubeconfig, gateway) {
  const text = readFileSync(member.agentKubeconfig, 'utf8');
  const [address, upstream] = /127\.0\.0\.1:(\d+)/.exec(text);
  const { port, cut } = await startRelay(Number(upstream));
  writeFileSync(kubeconfig, text.replace(address, `127.0.0.1:${port}`), { mode: 0o600 });
  const second = gateway && (await startRelay(gateway.port));
  return {
    flags: ['--kubeconfig', kubeconfig, ...(second ? ['--repo', `http://127.0.0.1:${second.port}`] : [])],
    cut: () => cut() + (second?.cut() ?? 0),
  };
}
