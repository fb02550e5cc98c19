import { mkdirSync, mkdtempSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { builtScript } from '../../src/sandbox/built-script.js';
import { startDaemon } from '../../src/sandbox/process.js';

/**
 * Runs a live workload's container as a process: its command, its variables, its volumes as folders, and its
 * ServiceAccount's token. `remount` brings the volumes up to date, as a kubelet does now and then. `script` is the
 * `gitmada` of the image, and `listen` replaces the address, since pods here share one network. A claim is a folder in
 * `root`, which outlives the pod.
 */
export async function runPod(member, { metadata: { namespace, name }, spec: { template } }, root, options = {}) {
  const { script = builtScript('cli/main.js'), listen, podIp = '127.0.0.1' } = options;
  const dir = mkdtempSync(join(root, `${name}-`));
  const { containers, volumes = [], serviceAccountName, automountServiceAccountToken } = template.spec;
  const [{ command, env, volumeMounts = [] }] = containers;
  const api = `/api/v1/namespaces/${namespace}`;

  const remount = async () => {
    for (const mount of volumeMounts) {
      const { secret, configMap } = volumes.find((volume) => volume.name === mount.name);
      const path = secret ? `secrets/${secret.secretName}` : configMap && `configmaps/${configMap.name}`;
      const data = path ? (await member.request('GET', `${api}/${path}`)).body.data : {};
      mkdirSync(join(dir, mount.mountPath), { recursive: true });
      for (const [key, value] of Object.entries(data)) {
        writeFileSync(join(dir, 'next'), Buffer.from(value, secret ? 'base64' : 'utf8'), { mode: 0o440 });
        renameSync(join(dir, 'next'), join(dir, mount.mountPath, key));
      }
    }
  };
  await remount();

  const isMounted = (value) => volumeMounts.some(({ mountPath }) => value.startsWith(mountPath));
  const pathOf = (value) => {
    const volume = volumeMounts.find(({ mountPath }) => mountPath === value)?.name;
    const claim = volumes.find(({ name }) => name === volume)?.persistentVolumeClaim?.claimName;
    return claim ? join(root, 'claims', claim) : join(dir, value);
  };
  // The one variable without a value is the pod's IP address.
  const variables = Object.fromEntries(
    env.map(({ name, value = podIp }) => [name, isMounted(value) ? pathOf(value) : value]),
  );
  // Pods here share one network, so each has a loopback address of its own in place of all addresses.
  if (variables.GITMADA_GATEWAY) variables.GITMADA_GATEWAY = variables.GITMADA_GATEWAY.replace('0.0.0.0', podIp);
  // A process cannot be given /var/run/secrets, so the token goes in a kubeconfig.
  const KUBECONFIG = join(dir, 'kubeconfig');
  if (automountServiceAccountToken !== false) {
    const { body } = await member.request('POST', `${api}/serviceaccounts/${serviceAccountName}/token`, { spec: {} });
    const config = parse(readFileSync(member.kubeconfig, 'utf8'));
    config.users[0].user = { token: body.status.token };
    writeFileSync(KUBECONFIG, JSON.stringify(config));
  }
  const environment = { ...variables, ...(listen && { GITMADA_LISTEN: listen }), KUBECONFIG };
  const daemon = startDaemon(process.execPath, [script, ...command.slice(1)], {
    logFile: join(dir, 'log'),
    env: environment,
  });
  return { name, daemon, remount, environment, url: `http://${variables.GITMADA_LISTEN}` };
}
