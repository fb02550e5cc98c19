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
  /**
   * For a deletion, its DeleteOptions. For another write by the admin or the agent, the request body, except for
   * Secrets.
   */
  readonly requestObject?: JsonObject;
  readonly responseStatus?: { readonly code: number };
  readonly requestReceivedTimestamp: string;
}

/**
 * An audit policy that logs every write and no read. Request bodies are logged for deletions and for the given users,
 * but never for Secrets or tokens. The API server applies the first rule that matches a request.
 */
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
  // The text after the last newline is an event that the API server is still writing.
  const lines = (await readFile(file, 'utf8')).split('\n').slice(0, -1);
  return lines.map((line) => JSON.parse(line) as AuditEvent);
}
