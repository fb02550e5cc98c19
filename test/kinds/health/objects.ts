import type { Manifest } from '../../../src/api/kubernetes/identity.js';
import { health } from '../../../src/kinds/health/health.js';

/** A status with conditions, each written as `Type=Status`, then optionally `/Reason`, `@generation` and `~minute`. */
export function has(...written: string[]) {
  return {
    conditions: written.map((text) => {
      const [, type, status, reason, generation, minute] = /^(.+?)=(\w*)(?:\/(\w+))?(?:@(\d+))?(?:~(\d+))?$/.exec(
        text,
      )!;
      return {
        type,
        status: status || undefined,
        reason,
        observedGeneration: generation && Number(generation),
        lastTransitionTime: minute && `2030-01-01T00:${minute.padStart(2, '0')}:00Z`,
      };
    }),
  };
}

/** An object of `Kind.group`, at generation 2. */
export function object(groupKind: string, status?: any, spec: any = {}, metadata: object = {}): Manifest {
  const [kind, ...group] = groupKind.split('.');
  const apiVersion = `${group.join('.') || 'example.com'}/v1`;
  return { apiVersion, kind, metadata: { name: 'web', generation: 2, ...metadata }, spec, status };
}

/** Such as `Healthy` or `Unknown/Reconciling`. */
export function judged(live: Manifest): string {
  const verdict = health(live);
  return [verdict.health, verdict.reason].filter(Boolean).join('/');
}
