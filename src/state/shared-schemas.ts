// Schemas of values that are stored both in the ledger and in a work or status branch.
import { z } from 'zod';
import { type LuaRule, OPERATIONS } from '../api/source/rules.js';

const text = z.string().optional();

export const shareCountsSchema = z.object({
  uid: text,
  succeeded: z.number().int().min(0).optional(),
  failed: z.number().int().min(0).optional(),
  startTime: text,
  completionTime: text,
});

export const rulesSchema: z.ZodType<LuaRule[]> = z.array(
  z.object({ apiVersion: z.string(), kind: z.string(), operation: z.enum(OPERATIONS), script: z.string() }),
);
