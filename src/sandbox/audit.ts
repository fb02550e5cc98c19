import { readFile } from 'node:fs/promises';
import type { JsonObject } from '../base/json.js';

/** One write request, as the API server recorded it. */
export interface AuditEvent {
  readonly verb: 'create' | 'update' | 'patch' | 'delete' | 'deletecollection';
  readonly requestURI: string;
  readonly user: { readonly username: string };
  readonly userAgent?: string;
  readonly objectRef?: {
    readonly apiGroup?: string;
    readonly resource?: string;
    readonly subresource?: string;
    readonly namespace?: string;
    readonly name?: string;
  };
  /** The DeleteOptions of any deletion. For other writes, the body that the admin or the agent sent, Secrets excepted. */
  readonly requestObject?: JsonObject;
  readonly responseStatus?: { readonly code: number };
  readonly requestReceivedTimestamp: string;
}

/** The first rule that matches decides, and a request that matches none is not logged. */
export function auditPolicy(usersWithBodies: readonly string[]): JsonObject {
  const verbs = ['create', 'update', 'patch'];
  const confidential = [
    { group: '', resources: ['secrets'] },
    { group: 'authentication.k8s.io', resources: ['tokenreviews'] },
  ];
  return {
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    omitStages: ['RequestReceived'],
    rules: [
      { level: 'None', users: ['system:apiserver'] },
      { level: 'Request', verbs: ['delete', 'deletecollection'] },
      { level: 'Metadata', verbs, resources: confidential },
      { level: 'Request', verbs, users: [...usersWithBodies] },
      { level: 'Metadata', verbs },
    ],
  };
}

export async function readAuditLog(file: string): Promise<AuditEvent[]> {
  // What follows the last newline is still being written.
  const lines = (await readFile(file, 'utf8')).split('\n').slice(0, -1);
  return lines.map((line) => JSON.parse(line) as AuditEvent);
}
