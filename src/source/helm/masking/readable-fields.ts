// The fields that can hold no token, because the hub itself reads them.
import { formatPointer } from '../../../api/kubernetes/ignored-fields.js';
import type { Json } from '../../../base/json.js';

const IDENTITY = /^\/(apiVersion|kind|metadata\/(name|generateName|namespace))$/;
const INSTRUCTION =
  /^\/(type|metadata\/annotations\/(helm\.sh|gitmada\.io|argocd\.argoproj\.io|config\.kubernetes\.io)~1.*|spec\/completionMode)$/;
const REFERENCE =
  /^\/spec\/.*\/(secretName|claimName|serviceAccountName|(configMap|secret)(KeyRef|Ref)?\/name|imagePullSecrets\/\d+\/name)$/;
const AMOUNT = /^(\/spec\/jobTemplate)?\/spec\/(replicas|parallelism|completions|backoffLimit|suspend)$|^\/immutable$/;

export const isIdentity = (path: readonly string[]): boolean => IDENTITY.test(formatPointer(path));

/** A Secret's type, an annotation that says how the object is applied, or the name of an object that its pods use. */
export const isInstruction = (path: readonly string[]): boolean =>
  [INSTRUCTION, REFERENCE].some((pattern) => pattern.test(formatPointer(path)));

export const isAmountField = (path: readonly string[]): boolean => AMOUNT.test(formatPointer(path));

/** A count that the hub divides among clusters, or a switch that it acts on. */
export const isAmount = (path: readonly string[], leaf: Json | undefined): boolean =>
  isAmountField(path) && typeof leaf !== 'string';
