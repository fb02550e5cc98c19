// Real git, kept to protocol version 0, behind fronts that narrow it to what Azure Repos offers and demands.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import ssh2 from 'ssh2';
import { generateSigningKey } from '../../src/crypto/ssh-keys.js';
import { gitEnvironment } from '../../src/git/transport/local.js';

export const PAT = 'pat-5ecret';
export const AZURE_CAPABILITIES = {
  'git-upload-pack':
    'multi_ack thin-pack side-band side-band-64k no-progress multi_ack_detailed no-done shallow allow-tip-sha1-in-want filter',
  'git-receive-pack': 'report-status side-band-64k quiet delete-refs',
};
const NO_MULTI_ACK = 'TF401041: The Git protocol sent is not as expected (Clients must support multi-ack.).';

// Packets are handled as text of one character for each byte.
const packet = (text: string) => (text.length + 4).toString(16).padStart(4, '0') + text;
const firstPacket = (text: string) => text.slice(4, parseInt(text.slice(0, 4), 16));

function serviceOutput(service: string, args: string[], input: Buffer | string = '') {
  return new Promise<string>((resolve) => {
    const options = { env: gitEnvironment(), encoding: 'latin1', maxBuffer: 2 ** 28 } as const;
    const child = execFile('git', [service.slice(4), '--stateless-rpc', ...args], options, (_, out) => resolve(out));
    child.stdin!.on('error', () => undefined).end(input);
  });
}

function narrowed(advertisement: string, capabilities: string) {
  const first = firstPacket(advertisement);
  const line = first.split('\0')[0] || `${'0'.repeat(40)} capabilities^{}`;
  return packet(`${line}\0 ${capabilities}\n`) + advertisement.slice(first ? first.length + 4 : 0);
}

/** Why the host refuses a request, if it does. Asking for a capability that was not offered breaks the protocol. */
function complaintAbout(service: string, request: string, offered: string) {
  const asked = firstPacket(request)
    .replace(/^want \w+|^.*\0/, '')
    .split(/\s+/)
    .filter((name) => name && !name.startsWith('agent='));
  if (service === 'git-upload-pack' && !asked.some((name) => name.startsWith('multi_ack'))) return NO_MULTI_ACK;
  const unknown = asked.find((name) => !offered.split(' ').includes(name));
  return unknown && `The capability ${unknown} was not offered.`;
}

/** Serves the repository NAME.git of a folder at /org/My%20Project/_git/NAME. The fields can be changed at any time. */
export async function startAzureFront(root: string) {
  const settings = {
    capabilities: { ...AZURE_CAPABILITIES },
    /** Whether a want must be the tip of a ref. Otherwise git's own rule holds: any commit that a ref leads to. */
    tipsOnly: false,
    /** How a request without the token is answered. */
    signIn: 401 as 203 | 302 | 401,
    exchanges: [] as { call: string; sent: string; answer: string }[],
  };
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    const sent = request.headers['content-encoding'] === 'gzip' ? gunzipSync(body) : body;
    const [, name, discovery, service] =
      /^\/org\/My%20Project\/_git\/([\w-]+)\/(info\/refs\?service=)?(git-\w+-pack)$/.exec(request.url!) ?? [];
    const reply = (status: number, type: string, answer: string, headers = {}) => {
      settings.exchanges.push({ call: `${request.method} ${service}`, sent: sent.toString('latin1'), answer });
      response.writeHead(status, { 'content-type': type, ...headers }).end(answer, 'latin1');
    };
    if (!atob(request.headers.authorization?.slice(6) ?? '').endsWith(`:${PAT}`))
      return reply(settings.signIn, 'text/html', '<html>Sign In', { location: '/_signin?realm=org' });
    if (!name) return reply(404, 'text/plain', 'TF401019: The Git repository does not exist.');
    const [path, offered] = [join(root, `${name}.git`), settings.capabilities[service]];
    const refs = () => serviceOutput(service, ['--advertise-refs', path]);
    if (discovery) {
      const answer = `${packet(`# service=${service}\n`)}0000${narrowed(await refs(), offered)}`;
      return reply(200, `application/x-${service}-advertisement`, answer);
    }
    const text = sent.toString('latin1');
    const complaint = complaintAbout(service, text, offered);
    if (complaint) return reply(400, 'text/plain', complaint);
    if (settings.tipsOnly && service === 'git-upload-pack') {
      const tips = await refs();
      const other = [...text.matchAll(/want (\w{40})/g)].find(([, oid]) => !tips.includes(oid));
      if (other) return reply(404, 'text/plain', `TF401035: The object ${other[1]} does not exist.`);
    }
    return reply(200, `application/x-${service}-result`, await serviceOutput(service, [path], sent));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  return Object.assign(settings, {
    port,
    urlOf: (name: string, through = port) => `http://org@127.0.0.1:${through}/org/My%20Project/_git/${name}`,
    stop: () => void server.close().closeAllConnections(),
  });
}

/** Runs git's server programs over ssh without passing on GIT_PROTOCOL, so git gives out nothing but the tips of refs. */
export async function startOldSsh(root: string) {
  const [host, user] = ['host', 'user'].map((name) => generateSigningKey(name));
  const settings = {
    /** Closes the connection after each answer, with no exit status. */
    hangsUp: false,
  };
  const clients = new Set<ssh2.Connection>();
  const server = new ssh2.Server({ hostKeys: [host.privateText] }, (client) => {
    clients.add(client.on('error', () => undefined));
    client.on('authentication', (attempt) => attempt.accept());
    client.on('session', (accept) =>
      accept().on('exec', (start, _, { command }) => {
        const [, service, name] = /^git-(\w+-pack) '\/v3\/org\/project\/([\w-]+)'$/.exec(command)!;
        const [channel, child] = [
          start(),
          spawn('git', [service, join(root, `${name}.git`)], { env: gitEnvironment() }),
        ];
        channel.pipe(child.stdin).on('error', () => channel.resume());
        child.stdout.pipe(channel, { end: false });
        child.stderr.pipe(channel.stderr, { end: false });
        child.on('close', (code) => {
          if (settings.hangsUp) return client.end();
          channel.exit(code ?? 1);
          channel.end();
        });
      }),
    );
  });
  server.on('connection', (client: any) => client.setNoDelay(true));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const knownHosts = `[127.0.0.1]:${port} ${host.publicKey}`;
  const files = { sshKeyFile: join(root, `key-${port}`), knownHostsFile: join(root, `known-${port}`) };
  writeFileSync(files.sshKeyFile, user.privateText, { mode: 0o600 });
  writeFileSync(files.knownHostsFile, knownHosts);
  return Object.assign(settings, {
    files,
    urlOf: (name: string) => `ssh://git@127.0.0.1:${port}/v3/org/project/${name}`,
    stop: () => void (server.close(), clients.forEach((client) => client.end())),
  });
}
