// Charts ship a placeholder, or nothing, in the `caBundle` fields that cert-manager or their own operator fills in.
// Writing the placeholder back would cut the API server off from the webhook.
import { type Manifest, groupKindOf } from '../../../api/kubernetes/identity.js';
import type { Pointer } from '../../../api/kubernetes/ignored-fields.js';
import { type Json, type JsonObject, isObject, objectAt, objectsAt, stringAt, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { isOurApply, managedFields } from '../managers.js';

const API_SERVICE = 'APIService.apiregistration.k8s.io';
const CRD = 'CustomResourceDefinition.apiextensions.k8s.io';
const WEBHOOK_KINDS = [
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
  'MutatingWebhookConfiguration.admissionregistration.k8s.io',
];

const INJECTION_ANNOTATIONS = [
  'cert-manager.io/inject-ca-from',
  'cert-manager.io/inject-ca-from-secret',
  'cert-manager.io/inject-apiserver-ca',
  'service.beta.openshift.io/inject-cabundle',
  'service.alpha.openshift.io/inject-cabundle',
];

/** A map that can have a `caBundle`. */
interface BundleHolder {
  readonly value: JsonObject;
  readonly pointer: Pointer;
  /** The map's path in FieldsV1, which is the same for the manifest and the live object. */
  readonly steps: readonly string[];
}

function holdersOf(object: Manifest): BundleHolder[] {
  const kind = groupKindOf(object);
  if (WEBHOOK_KINDS.includes(kind)) {
    return objectsAt(object, 'webhooks').flatMap(({ name, clientConfig: value }, index) => {
      const steps = ['f:webhooks', `k:${JSON.stringify({ name })}`, 'f:clientConfig'];
      return isObject(value) ? [{ value, pointer: ['webhooks', String(index), 'clientConfig'], steps }] : [];
    });
  }
  const pointer = kind === CRD ? ['spec', 'conversion', 'webhook', 'clientConfig'] : kind === API_SERVICE && ['spec'];
  const value = pointer && objectAt(object, ...pointer);
  // An APIService without a service is served by the API server itself, and may have no bundle.
  if (!pointer || !value || (kind === API_SERVICE && !value.service)) return [];
  return [{ value, pointer, steps: pointer.map((key) => `f:${key}`) }];
}

/** A certificate that lacks its base64 encoding is no placeholder, so that the API server reports the mistake. */
function isPlaceholder(bundle: Json | undefined): boolean {
  if (typeof bundle !== 'string') return bundle === null;
  return ![bundle, Buffer.from(bundle, 'base64').toString()].some((text) => text.includes('-----BEGIN'));
}

function asksForInjection(object: Manifest): boolean {
  return INJECTION_ANNOTATIONS.some((key) => (stringAt(object, 'metadata', 'annotations', key) || 'false') !== 'false');
}

/**
 * The manifest without its placeholders. The API server refuses some of them, and since Kubernetes 1.31 does not serve
 * a CRD while it has one.
 */
export function withoutPlaceholderBundles(manifest: Manifest): Manifest {
  const hasPlaceholder = ({ value }: BundleHolder): boolean => isPlaceholder(value.caBundle);
  return holdersOf(manifest)
    .filter(hasPlaceholder)
    .reduce((result, { pointer }) => withoutBundle(result, pointer) as Manifest, manifest);
}

function withoutBundle(value: Json | undefined, [step, ...rest]: Pointer): Json {
  if (Array.isArray(value)) return value.map((item, at) => (String(at) === step ? withoutBundle(item, rest) : item));
  const map = value as JsonObject;
  if (step !== undefined) return { ...map, [step]: withoutBundle(map[step], rest) };
  const { caBundle, ...others } = map;
  return others;
}

/**
 * The fields that belong to an injector: each live bundle, unless git has a certificate of its own there or has just
 * removed one. `written` is the manifest with its placeholders. `wasApplied` is false during an adoption, when the
 * agent owns fields that it never set.
 */
export function injectedFields(written: Manifest, live: LiveObject, wasApplied: boolean): Pointer[] {
  if (endsInjection(written, live)) return [];
  const liveHolders = new Map(holdersOf(live).map(({ steps, value }) => [steps.join(), value]));
  return holdersOf(written).flatMap(({ value: { caBundle }, pointer, steps }) => {
    if (!liveHolders.get(steps.join())?.caBundle) return [];
    const isFromGit =
      caBundle === undefined ? wasApplied && isOnlyOurs(live, [...steps, 'f:caBundle']) : !isPlaceholder(caBundle);
    if (isFromGit && !asksForInjection(written)) return [];
    // The API server refuses an APIService that has a bundle and skips verification, so an injector clears that flag.
    const fields = skipsVerification(written) ? ['caBundle', 'insecureSkipTLSVerify'] : ['caBundle'];
    return fields.map((field) => [...pointer, field]);
  });
}

const skipsVerification = (object: Manifest): boolean =>
  groupKindOf(object) === API_SERVICE && valueAt(object, 'spec', 'insecureSkipTLSVerify') === true;

/** Git switches an APIService from an injected bundle to no verification, as when cert-manager is dropped. */
function endsInjection(written: Manifest, live: LiveObject): boolean {
  return skipsVerification(written) && asksForInjection(live) && !asksForInjection(written);
}

/** Clears the bundle that an injector has left behind. The API server would otherwise refuse the APIService. */
export function withoutAbandonedBundle(manifest: Manifest, live: LiveObject): Manifest {
  return endsInjection(manifest, live)
    ? { ...manifest, spec: { ...objectAt(manifest, 'spec'), caBundle: '' } }
    : manifest;
}

function isOnlyOurs(live: LiveObject, steps: readonly string[]): boolean {
  const owners = managedFields(live).filter((entry) => valueAt(entry, 'fieldsV1', ...steps) !== undefined);
  return owners.length > 0 && owners.every(isOurApply);
}
