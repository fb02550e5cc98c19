import { expect, test } from 'vitest';
import { FieldSet } from '../../../../src/agent/apply/merge/field-set.js';
import { ownersForApply } from '../../../../src/agent/apply/merge/ownership.js';

test("a pod's old serviceAccount field is taken only once the manifest drops serviceAccountName", () => {
  const fieldsV1 = { 'f:spec': { 'f:serviceAccountName': {} } };
  const managedFields = [{ manager: 'gitmada', operation: 'Apply', apiVersion: 'v1', fieldsV1 }];
  const pod = (spec): any => ({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web' }, spec });
  const live = {
    ...pod({ serviceAccountName: 'web', serviceAccount: 'web' }),
    metadata: { name: 'web', managedFields },
  };
  const ownersFor = (spec) => {
    const intent = { manifest: pod(spec), body: pod(spec), previous: FieldSet.parse(fieldsV1) };
    return ownersForApply(live, { ...intent, isAdoption: false, servedVersions: ['v1'] });
  };
  // Each correction is one more write, which can lose a race with the workload's controller.
  expect(ownersFor({ serviceAccountName: 'web' })).toBeUndefined();
  for (const spec of [{}, { serviceAccountName: '' }])
    expect(ownersFor(spec)).toMatchObject([{ fieldsV1: { 'f:spec': { 'f:serviceAccount': {} } } }]);
});
