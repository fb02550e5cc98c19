// The health of an object without a status. It may be waiting for its controller, or be configuration that never gets
// a status. Waiting for the second sort would block `wait` and Rollouts for good.
import type { Manifest } from '../../api/kubernetes/identity.js';
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { type Json, isObject, objectAt, objectsAt, stringAt, valueAt } from '../../base/json.js';
import type { HealthRow } from './row.js';
import { HEALTHY, unknown } from './verdicts.js';

/** Code generators give such kinds a status subresource, which then stays unused, or is used only after a first run. */
const CONFIGURATION =
  /.(Catalog|Class|Config|Configuration|Defaults|Filter|Hook|Options|Param(eter)?s|Profile|Settings|Template)$|Schedule$|^Cron/;

const AWAITED = unknown('AwaitingStatus', 'The object has no status yet. Check that its controller is running.');
const PRESUMABLY_AWAITED = unknown(
  'AwaitingStatus',
  'The object has no status yet. Check that its controller is running. If the kind never gets a status, add a ' +
    'ResourceInterpreterCustomization whose healthInterpretation returns true.',
);

const noStatus = (message: string): HealthVerdict => ({ health: 'Healthy', reason: 'NoStatus', message });

/** Whether no controller has written to the status. It may still hold the defaults of its CRD. */
export function lacksStatus({ status }: Manifest): boolean {
  if (!isObject(status)) return isBlank(status);
  return Object.entries(status).every(([key, value]) => {
    if (key === 'observedGeneration') return Number(value) <= 0;
    if (key !== 'conditions' || !Array.isArray(value)) return isBlank(value);
    return value.every((condition) => isPlaceholder(condition));
  });
}

function isBlank(value: Json | undefined): boolean {
  return (
    value === undefined || value === null || value === '' || (typeof value === 'object' && !Object.keys(value).length)
  );
}

/** The condition that the CRDs of the Gateway API, and many after them, have as a default. */
function isPlaceholder(condition: Json): boolean {
  return (
    stringAt(condition, 'status') === 'Unknown' && stringAt(condition, 'lastTransitionTime') === '1970-01-01T00:00:00Z'
  );
}

export function withoutStatus({ kind }: Manifest, row: HealthRow | undefined): HealthVerdict {
  if (row?.status) return row.status === 'Required' ? AWAITED : HEALTHY;
  if (!CONFIGURATION.test(kind)) return PRESUMABLY_AWAITED;
  return noStatus('The object has no status, and by its name the kind is only configuration.');
}

/** For a status in which no rule and no convention has found anything. */
export function withoutEvidence(row: HealthRow | undefined): HealthVerdict {
  const status = row?.status;
  if (status === 'Required') return unknown('AwaitingStatus', 'The controller has not reported a result yet.');
  return status ? HEALTHY : noStatus('Nothing in the status tells whether the object is healthy.');
}

/** Whether the verdict only presumes that a status will come, so that the kind's definition may overturn it. */
export function presumesStatus({ message }: { readonly message?: string }): boolean {
  return message === PRESUMABLY_AWAITED.message;
}

/** Replaces a presumption if the kind turns out to have no status subresource, or no field in its status. */
export const NO_STATUS_DEFINED = noStatus(
  'The object has no status, and the definition of its kind provides for none.',
);

/** Whether this version of a CustomResourceDefinition has a status subresource that can hold anything. */
export function definesStatus(definition: Manifest, apiVersion: string): boolean | undefined {
  const version = objectsAt(definition, 'spec', 'versions').find((each) =>
    apiVersion.endsWith(`/${stringAt(each, 'name')}`),
  );
  if (!version) return undefined;
  if (!valueAt(version, 'subresources', 'status')) return false;
  const root = objectAt(version, 'schema', 'openAPIV3Schema');
  const status = objectAt(root, 'properties', 'status');
  if (!status) return !root || root['x-kubernetes-preserve-unknown-fields'] === true;
  const isOpen = status['x-kubernetes-preserve-unknown-fields'] === true || Boolean(status.additionalProperties);
  return isOpen || status.type !== 'object' || !isBlank(status.properties);
}
