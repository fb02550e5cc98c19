import { type JsonObject, isObject } from '../../../base/json.js';
import { stringifyYaml } from '../../../base/yaml/index.js';
import { isEmpty } from '../values.js';

/** The keys that people expect first. `stringifyYaml` sorts all others. */
const FIRST = [
  'apiVersion',
  'kind',
  'metadata',
  'resources',
  'target',
  'resourceSelectors',
  'path',
  'repository',
  'chart',
  'version',
  'releaseName',
  'disableHooks',
  'valuesFiles',
];

function inOrder(object: JsonObject): string {
  const first = FIRST.filter((key) => object[key] !== undefined);
  const rest = Object.keys(object).filter((key) => object[key] !== undefined && !FIRST.includes(key));
  return [...first, ...rest.sort()]
    .map((key) => {
      const value = object[key];
      const inner = key === 'spec' && isObject(value) && !isEmpty(value) ? inOrder(value) : '';
      return inner === '' ? stringifyYaml({ [key]: value }) : `spec:\n${inner.replace(/^(?=.)/gm, '  ')}`;
    })
    .join('');
}

export const documents = (objects: readonly object[]): string =>
  objects.map((object) => inOrder(object as JsonObject)).join('---\n');

export const kustomizationText = (fields: JsonObject): string =>
  inOrder({ ...fields, apiVersion: 'kustomize.config.k8s.io/v1beta1', kind: 'Kustomization' });
