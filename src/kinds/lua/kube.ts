import { formatQuantity, parseQuantity } from '../../api/kubernetes/quantity.js';
import { type Json, canonicalJson, isObject } from '../../base/json.js';
import { podDependencies } from '../dependencies.js';
import { podTemplateRequirements } from '../requirements.js';

type Argument = Json | undefined;

/** What `require("kube")` returns. */
export const KUBE: Readonly<Record<string, (...args: Argument[]) => unknown>> = {
  resourceAdd(...quantities) {
    const amounts = quantities.map(milliOf);
    // As in Kubernetes, the sum is written in the style of the first term that is not zero.
    const first = quantities[amounts.findIndex((amount) => amount !== 0n)];
    const sum = amounts.reduce((total, amount) => total + amount, 0n);
    return formatQuantity(sum, typeof first === 'string' && first.endsWith('i') ? 'binary' : 'decimal');
  },

  getResourceQuantity(quantity) {
    const milli = milliOf(quantity);
    if (milli < 0n) throw new Error(`${canonicalJson(quantity)} is negative`);
    return milli % 1000n === 0n ? Number(milli / 1000n) : Number(milli) / 1000;
  },

  accuratePodRequirements: (template) => podTemplateRequirements(podTemplateOf(template)),

  getPodDependencies(...args) {
    const [template, namespace] = args;
    if (args.length !== 2) throw new Error('the function takes two arguments: a pod template and a namespace');
    return podDependencies(podTemplateOf(template), (typeof namespace === 'string' && namespace) || 'default');
  },
};

export function milliOf(quantity: Argument): bigint {
  if (quantity === undefined || quantity === null || quantity === '') return 0n;
  const milli = typeof quantity === 'object' || typeof quantity === 'boolean' ? undefined : parseQuantity(quantity);
  if (milli !== undefined) return milli;
  throw new Error(`${canonicalJson(quantity).slice(0, 40)} is not a quantity such as 2, 500m or 128Mi`);
}

function podTemplateOf(template: Argument): Json {
  if (!isObject(template)) throw new Error('the pod template must be a table');
  return template;
}
