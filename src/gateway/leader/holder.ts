import { isIP } from 'node:net';
import { hostInUrl } from '../../base/urls.js';

/** Where the other replicas reach a hub. */
export interface HubAddress {
  /** An IP address. */
  readonly host: string;
  readonly gatewayPort: number;
  /** The port of `--listen`, if the hub takes webhooks there. */
  readonly webhookPort?: number;
}

/** The Lease's `holderIdentity`, such as `gitmada-hub-7c9f_k3j2@10.0.0.5:8443,8080`. `name` is unique to the process. */
export function holderIdentity(name: string, { host, gatewayPort, webhookPort }: HubAddress): string {
  return `${name}@${hostInUrl(host)}:${gatewayPort}${webhookPort === undefined ? '' : `,${webhookPort}`}`;
}

/** Undefined if something other than a hub holds the Lease. */
export function addressOf(identity: string): HubAddress | undefined {
  const [, host = '', ...ports] = /@\[?([\da-f.:]{2,45}?)\]?:(\d{1,5})(?:,(\d{1,5}))?$/i.exec(identity) ?? [];
  const [gatewayPort, webhookPort] = ports.map((text) => (Number(text) <= 65_535 && Number(text)) || undefined);
  return isIP(host) && gatewayPort ? { host, gatewayPort, webhookPort } : undefined;
}

export const isSameAddress = (a: HubAddress | undefined, b: HubAddress | undefined): boolean =>
  a?.host === b?.host && a?.gatewayPort === b?.gatewayPort;
