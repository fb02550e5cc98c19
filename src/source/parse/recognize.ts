import { isApiVersion } from '../../api/source/schemas/names.js';
import { isObject, stringAt, valueAt, type Json } from '../../base/json.js';
import { suggest } from '../../base/suggest.js';

// These functions tell manifests from other YAML and JSON files. Skipping a real manifest would delete its object from
// every cluster, so each check errs towards "this is a manifest".

const TYPE_KEYS = ['apiVersion', 'kind', 'metadata'];
const BODY_KEYS = ['spec', 'data', 'stringData', 'binaryData', 'items', 'rules', 'subjects', 'roleRef', 'webhooks'];

/** The apiVersions of files that configure a tool, which no API server serves. */
const TOOL_API =
  /^(skaffold|backstage\.io|ctlptl\.dev|eksctl\.io|k3d\.io|kind\.x-k8s\.io|kpt\.dev|(audit|kubeadm|(apiserver|kubelet|kubeproxy|kubescheduler)\.config)\.k8s\.io)\//;

export function isToolConfiguration(value: Json): boolean {
  const apiVersion = stringAt(value, 'apiVersion') ?? '';
  const isKubeconfig = stringAt(value, 'kind') === 'Config' && valueAt(value, 'clusters') !== undefined;
  return TOOL_API.test(apiVersion) || (apiVersion === 'v1' && isKubeconfig);
}

/** Whether a document is a manifest, even a damaged one, such as one that is cut off or has a misspelt key. */
export function looksLikeManifest(value: Json): boolean {
  if (Array.isArray(value))
    return value.some((item) => isObject(item) && TYPE_KEYS.filter((key) => key in item).length > 1);
  if (typeof value === 'string') return /\bapiVersion\b|^kind\b/i.test(value) || 'apiVersion'.startsWith(value);
  if (!isObject(value)) return false;
  // Grafana's provisioning files start with `apiVersion: 1`, and are no manifests.
  if ('apiVersion' in value && (typeof value.apiVersion !== 'number' || 'kind' in value)) return true;
  const keys = Object.keys(value);
  // Stray text before the first key, such as a comment in JSON, is parsed as part of that key.
  if (keys.some((key) => /[\s{]"apiVersion"$/.test(key))) return true;
  const has = (field: string, fits: (key: string) => boolean): boolean =>
    keys.some(
      (key) => fits(key) && (key === field || suggest(key.trim(), [field]) !== undefined || key.trim() === field),
    );
  const named = has('metadata', (key) => valueAt(value, key, 'name') !== undefined);
  const signs = [
    has('apiVersion', (key) => isApiVersion(stringAt(value, key) ?? '')),
    has('kind', (key) => /^[A-Z]/.test(stringAt(value, key) ?? '') || (named && key === 'kind')),
    named || ('kind' in value && 'metadata' in value),
  ].filter(Boolean).length;
  // One manifest-like key among unrelated settings is not enough, because Helm values files often hold `kind:
  // DaemonSet`.
  return signs > 1 || (signs === 1 && (keys.length === 1 || keys.some((key) => BODY_KEYS.includes(key))));
}

/**
 * Whether a text that does not parse may be a manifest: it has a manifest's keys, is binary, or is JSON that is cut off
 * at its start.
 */
export function mayHoldManifest(text: string): boolean {
  // eslint-disable-next-line no-control-regex
  return /\bapiVersion\b|\b(kind|metadata|spec)["']?[ \t]*:|[\0-\x08]|^\s*\{\s*("\w*"?\s*)?$/i.test(text);
}

/** Whether SOPS has encrypted the document, even if its `sops` block was cut off. */
export function isEncrypted(value: Json): boolean {
  const holdsCiphertext = (item: Json | undefined): boolean =>
    typeof item === 'string'
      ? item.startsWith('ENC[AES256_GCM,')
      : typeof item === 'object' && item !== null && Object.values(item).some(holdsCiphertext);
  return valueAt(value, 'sops', 'mac') !== undefined || holdsCiphertext(value);
}
