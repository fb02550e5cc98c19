import { keyOf } from '../../../api/kubernetes/identity.js';
import type { Binding } from '../../../api/ledger/ledger.js';
import type { Source } from '../../../api/source/source.js';
import { isFleetCronJob } from './spec.js';

type Templates = Source['templates'];

export function isFiredByHub(key: string, templates: Templates): boolean {
  const template = templates.get(key);
  return template !== undefined && isFleetCronJob(template.variants[0].manifest);
}

/** A Job of a CronJob that is still in the source. Deleting it is what the CronJob asks for. */
export function isDisposable(binding: Pick<Binding, 'firedBy'> | undefined, templates: Templates): boolean {
  return binding?.firedBy !== undefined && templates.has(binding.firedBy);
}

/** A fleet CronJob, or something that its runs bring along. Either may well be in no cluster. */
export function comesAndGoes(
  { resource, requiredBy = [], schedule }: Pick<Binding, 'resource' | 'requiredBy' | 'schedule'>,
  templates: Templates,
): boolean {
  const owners = schedule ? [resource] : requiredBy.map((parent) => parent.resource);
  return owners.some((owner) => isFiredByHub(keyOf(owner), templates));
}
