// Stands in for Helm, for one chart. It renders the object in its values, with a password that it looks up and a cookie
// that it generates anew each time. test/secrets/chart-values/helm.test.ts has a real chart that does the same.
import { chartTokenFor, tokenFieldsOf } from '../../../src/api/protocol/chart-tokens.js';
import { digest } from '../../../src/base/json.js';
import type { HelmRequest } from '../../../src/source/helm/run.js';

export { realValuesOf } from '../../../src/source/helm/masking/real-values.js';

/** The prefix of every generated value. Its length is a multiple of 3, so the values also share a prefix in base64. */
export const GENERATED_MARK = 'generatedvalueofahelmchart0';

/** Each history resets this. */
export const helm = { draws: 0, takeTime: async (): Promise<void> => undefined };

export const randomBytes = (length: number) => Buffer.from(digest(++helm.draws).padEnd(2 * length, '0'), 'hex');

const containerOf = (object) => object.spec.template.spec.containers[0];

export function generatedIn(object): { password?: string; cookie?: string } {
  if (object.kind === 'ConfigMap') return { password: object.data?.password, cookie: object.data?.cookie };
  const valueOf = (name: string) => containerOf(object).env?.find((each) => each.name === name)?.value;
  return { password: valueOf('password'), cookie: valueOf('cookie') };
}

function outputOf({ values }: HelmRequest, generated: { password: string; cookie: string }) {
  const value: any = structuredClone(values.object);
  value.metadata.annotations['example.com/values'] = digest(values);
  if (value.kind === 'ConfigMap') Object.assign(value.data, generated);
  else containerOf(value).env = Object.entries(generated).map(([name, text]) => ({ name, value: text }));
  return { objects: [{ value, template: 'templates/object.yaml' }], schemaSkipped: false };
}

export async function renderMasked(request: HelmRequest) {
  const valuesId = digest(request.values);
  const tokenFor = (name: string) =>
    chartTokenFor({ sort: 'generated', content: digest(null), valuesId, field: digest(name) });
  const output = outputOf(request, { password: tokenFor('password'), cookie: tokenFor('cookie') });
  const fields = tokenFieldsOf(output.objects[0].value).map((field) => ({ ...field, sort: 'generated', object: 0 }));
  return { ...output, masked: { valuesId, fields } };
}

export async function renderReal(request: HelmRequest) {
  await helm.takeTime();
  const generate = () => GENERATED_MARK + digest(++helm.draws);
  // As in a real chart, only a ConfigMap or a Secret is looked up.
  const found = request.previous.find(({ kind }) => kind === 'ConfigMap');
  const password = (found && generatedIn(found).password) ?? generate();
  return { ...outputOf(request, { password, cookie: generate() }), valuesDigest: digest(request.values) };
}
