import { isIP } from 'node:net';
import { UsageError } from '../base/usage-error.js';

export interface LeaseFlags {
  readonly lease?: string;
  readonly advertiseAddress?: string;
  readonly kubeconfig?: string;
}

export interface LeaseSettings {
  readonly lease: { readonly namespace: string; readonly name: string };
  readonly host: string;
  readonly kubeconfig?: string;
}

const LEASE = /^([a-z\d](?:[-a-z\d]{0,61}[a-z\d])?)\/([a-z\d](?:[-.a-z\d]{0,251}[a-z\d])?)$/;

export function parseLease(text: string): LeaseSettings['lease'] {
  const [, namespace, name] = LEASE.exec(text) ?? [];
  if (!namespace || !name)
    throw new UsageError('--lease: give a namespace and a name, such as gitmada-hub/gitmada-hub.');
  return { namespace, name };
}

/** Undefined without `--lease`. `gatewayPort` is that of `--gateway`. */
export function leaseFrom(flags: LeaseFlags, gatewayPort: number | undefined): LeaseSettings | undefined {
  const { lease, advertiseAddress: host = '', kubeconfig } = flags;
  if (lease === undefined) return undefined;
  if (!gatewayPort)
    throw new UsageError('--lease needs --gateway with a fixed port. Hubs without a gateway need no Lease.');
  const parsed = parseLease(lease);
  if (!isIP(host) || /^[0.:]+$|%/.test(host))
    throw new UsageError(
      "--lease needs --advertise-address with the IP address at which the other hubs reach this one, such as the pod's status.podIP.",
    );
  return { lease: parsed, host, kubeconfig };
}
