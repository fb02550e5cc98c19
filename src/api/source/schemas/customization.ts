import { z } from 'zod';
import type { SourceLocation } from '../../diagnostics.js';
import { OPERATIONS } from '../rules.js';
import type { Source } from '../source.js';
import { fields, type Unlocated } from './check.js';
import { envelope, metadata } from './metadata.js';
import { apiVersion, dnsSubdomain, kind } from './names.js';

/** A ResourceInterpreterCustomization. */
export interface Customization {
  readonly name: string;
  readonly rules: Source['rules'];
  readonly location: SourceLocation;
}

const script = fields({ luaScript: z.string().max(1_000_000) }).optional();

export const customizationSchema: z.ZodType<Unlocated<Customization>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: fields({
    target: fields({ apiVersion, kind }),
    customizations: fields(Object.fromEntries(OPERATIONS.map((operation) => [operation, script]))),
  }),
}).transform(({ metadata: { name }, spec: { target, customizations } }): Unlocated<Customization> => (locate) => ({
  name,
  rules: OPERATIONS.flatMap((operation) => {
    const script = customizations[operation]?.luaScript;
    if (script === undefined) return [];
    return { ...target, operation, script, location: locate(['spec', 'customizations', operation, 'luaScript']) };
  }),
}));
