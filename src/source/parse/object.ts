import { z } from 'zod';
import { groupOf, type ResourceRef } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { annotationsForManifests, misplacedAnnotations } from '../../api/source/schemas/misplaced-annotations.js';
import { checkSchema, type Locate, type FieldProblem } from '../../api/source/schemas/check.js';
import { apiVersion, kind } from '../../api/source/schemas/names.js';
import { findOwnKind, type DeclaredObjects, type OwnKind } from '../../api/source/schemas/own-kinds.js';
import { digest, stringAt, type JsonObject } from '../../base/json.js';
import { suggest } from '../../base/suggest.js';
import { ignoredFieldTypos } from './ignored-field-typos.js';
import { withoutKarmadaMetadata } from './karmada-metadata.js';
import { readTemplate, type ParsedTemplate } from './template.js';

/**
 * An object that configures the fleet, such as a Cluster or a policy, and is not sent to clusters. `into` names the
 * list that it belongs in.
 */
export interface Declaration {
  readonly into: keyof DeclaredObjects;
  readonly ref: ResourceRef;
  readonly value: DeclaredObjects[keyof DeclaredObjects];
  /** A digest of the object as written, before any defaults. */
  readonly digest: string;
}

const typeSchema = z.object({ apiVersion, kind });

/**
 * Validates one object, as either fleet configuration or a template. Undefined if the object must be skipped, in which
 * case the reason has been passed to `report`.
 */
export function readObject(
  object: JsonObject,
  locate: Locate,
  report: (problem: FieldProblem) => void,
): Declaration | ParsedTemplate | undefined {
  const { value: type, problems } = checkSchema(typeSchema, object);
  if (type === undefined) {
    for (const problem of problems) report(problem.code === 'MissingField' ? missingField(object, problem) : problem);
    return undefined;
  }
  const own = findOwnKind(type.apiVersion, type.kind);
  if (own !== undefined && 'code' in own) report(own);
  else if (own !== undefined) return readDeclaration(own, object, locate, report);
  else if (groupOf(type.apiVersion) === 'kustomize.config.k8s.io') {
    const message = 'Kustomize reads a kustomization only from a file named kustomization.yaml. Rename the file.';
    report({ path: [], code: 'InvalidKustomization', message });
  } else {
    ignoredFieldTypos(stringAt(object, 'metadata', 'annotations', ANNOTATIONS.ignoreFields), [object]).forEach(report);
    return readTemplate({ ...withoutKarmadaMetadata(object), ...type }, locate([]), report);
  }
  return undefined;
}

function missingField(object: JsonObject, problem: FieldProblem): FieldProblem {
  const field = String(problem.path[0]);
  const misspelt = suggest(field, Object.keys(object));
  return misspelt === undefined
    ? {
        ...problem,
        message: `${field} is missing. Add it; or, if this file holds no manifests, list it in .gitmadaignore.`,
      }
    : { path: [misspelt], code: 'UnknownField', message: `${misspelt} is not a known field. Did you mean "${field}"?` };
}

function readDeclaration(
  own: OwnKind,
  object: JsonObject,
  locate: Locate,
  report: (problem: FieldProblem) => void,
): Declaration | undefined {
  if (own.schema === undefined) {
    const message = `The kind ${own.kind} is not implemented yet. Remove the object, or list its file in .gitmadaignore.`;
    report({ path: ['kind'], code: 'NotImplemented', message });
    return undefined;
  }
  const { value, problems } = checkSchema<object | ((locate: Locate) => object)>(own.schema, object);
  const misplaced = [...misplacedAnnotations(own, object), ...annotationsForManifests(own.kind, object)];
  [...problems, ...misplaced, ...(own.warnings?.(object) ?? [])].forEach(report);
  if (value === undefined) return undefined;
  const name = stringAt(object, 'metadata', 'name') ?? '';
  const namespace = own.namespaced && (stringAt(object, 'metadata', 'namespace') || 'default');
  const ref = { apiVersion: own.apiVersion, kind: own.kind, namespace, name };
  const located = typeof value === 'function' ? (value as (locate: Locate) => object)(locate) : value;
  return {
    into: own.into,
    ref,
    digest: digest(object),
    value: { ...located, location: locate([]) } as Declaration['value'],
  };
}
