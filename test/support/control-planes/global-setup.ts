// Vitest's global setup for the live tests. Serves one pool of control planes to the test files, which are other processes.
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
// Node loads src/ itself in this project, and only the workers are started with the TypeScript loader.
import '../typescript.js';
import { ControlPlanePool } from './pool.js';

export default async function setup() {
  // Kubernetes is written in Go. One thread and fewer garbage collections nearly halve the CPU time of a start.
  process.env.GOGC ??= '400';
  process.env.GOMAXPROCS ??= '1';

  const pool = new ControlPlanePool();
  const server = createServer((request, response) => {
    void json(request)
      .then(({ method, url }) => pool[method](url))
      .then(
        (result) => response.end(JSON.stringify({ result })),
        (error) => response.end(JSON.stringify({ error: error.message })),
      );
  });
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-pool-'));
  process.env.CONTROL_PLANE_POOL = join(dir, 'socket');
  await once(server.listen(process.env.CONTROL_PLANE_POOL), 'listening');

  return async () => {
    server.close();
    await pool.stop();
    rmSync(dir, { recursive: true });
  };
}
