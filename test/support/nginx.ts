import { mkdtempSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { once } from 'node:events';
import { join } from 'node:path';
import { reservePorts } from '../../src/sandbox/ports.js';
import { startDaemon, waitUntilReady } from '../../src/sandbox/process.js';
import { tool } from './tools.js';

/** Starts nginx on loopback, with TLS and otherwise its defaults. `locations` is the rest of its `server` block. */
export async function startNginx(parent: string, certificate: { cert: Buffer; key: Buffer }, locations: string) {
  const [program, ports] = await Promise.all([tool('nginx'), reservePorts()]);
  const [dir, port] = [mkdtempSync(join(parent, 'nginx-')), ports.apiServer];
  const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${dir}/${name};`,
  );
  writeFileSync(join(dir, 'tls.pem'), Buffer.concat([certificate.cert, certificate.key]));
  writeFileSync(
    join(dir, 'nginx.conf'),
    `${process.getuid() === 0 ? 'user root;' : ''}
    daemon off; master_process off; pid ${dir}/pid; error_log stderr; events {}
    http {
      access_log off; ${folders.join(' ')}
      server {
        listen 127.0.0.1:${port} ssl; ssl_certificate ${dir}/tls.pem; ssl_certificate_key ${dir}/tls.pem;
        ${locations}
      }
    }`,
  );
  const args = ['-e', 'stderr', '-p', dir, '-c', join(dir, 'nginx.conf')];
  const nginx = startDaemon(program, args, { logFile: join(dir, 'log'), env: process.env });
  await waitUntilReady({ nginx }, async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return Boolean(socket.destroy());
  });
  return { port, stop: () => nginx.stop().finally(ports.release) };
}
