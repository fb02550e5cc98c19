import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { issueCertificate } from '../git/links.js';

export type WebhookMode = 'allow' | 'deny' | 'hang' | 'reset' | 'bad-certificate';

/** An admission and conversion webhook on loopback. Set `mode` to break or repair it. */
export async function startWebhook() {
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-webhook-'));
  const [trusted, untrusted] = ['trusted', 'untrusted'].map((name) => issueCertificate(dir, name));
  rmSync(dir, { recursive: true });
  let mode: WebhookMode = 'allow';
  const server = createServer(trusted, async (request, response) => {
    const { apiVersion, kind, request: review } = (await json(request).catch(() => ({}))) as any;
    if (mode === 'reset' || !review) return request.socket.destroy();
    if (mode === 'hang') return;
    const status = { code: 409, message: `request ${review.uid} has no owner` };
    const verdict = mode === 'deny' ? { allowed: false, status } : { allowed: true };
    const convertedObjects = review.objects?.map((object) => ({ ...object, apiVersion: review.desiredAPIVersion }));
    const answer = convertedObjects ? { convertedObjects, result: { status: 'Success' } } : verdict;
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ apiVersion, kind, response: { uid: review.uid, ...answer } }));
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  return {
    clientConfig: { url, caBundle: btoa(trusted.ca) },
    set mode(next: WebhookMode) {
      server.setSecureContext((mode = next) === 'bad-certificate' ? untrusted : trusted);
      server.closeAllConnections();
    },
    /** From now on, connections are refused. */
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
