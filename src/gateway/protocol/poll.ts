import { z } from 'zod';
import type { ClusterTips } from '../../git/gateway-link.js';
import { parseAnswer } from './encoding.js';

/** The gateway answers within this time, because nginx and most load balancers give up after 60 s. */
export const LONGEST_HOLD_MS = 50_000;

/** A long poll. It is answered with 200 and the tips as soon as they differ from `known`, or else with 204. */
export interface Poll {
  readonly known: ClusterTips;
  /** False if the poll says nothing about the cluster, as from a standby beside a leader. */
  readonly isHeartbeat: boolean;
  /** Whether `known.status` holds the agent's latest report. Default: false. */
  readonly isReportSent?: boolean;
  /** Sent in tenths of a second, rounded down. */
  readonly holdMs: number;
}

export interface ReceivedPoll extends Required<Omit<Poll, 'known'>> {
  knowsWork(commit: string | undefined): boolean;
  knowsStatus(commit: string | undefined): boolean;
}

const HEARTBEAT_FLAG = 1;
const REPORT_SENT_FLAG = 2;
const HOLD_UNIT_MS = 100;
const TIP_BYTES = 6;
const WORK_AT = 3;
const STATUS_AT = WORK_AT + TIP_BYTES;
const POLL_BYTES = STATUS_AT + TIP_BYTES;

const shortened = (commit: string | undefined): string =>
  (commit ?? '').padEnd(TIP_BYTES * 2, '0').slice(0, TIP_BYTES * 2);

export function encodePoll({ known, isHeartbeat, isReportSent, holdMs }: Poll): Buffer {
  const payload = Buffer.alloc(POLL_BYTES);
  payload.writeUInt8((isHeartbeat ? HEARTBEAT_FLAG : 0) | (isReportSent ? REPORT_SENT_FLAG : 0));
  payload.writeUInt16BE(Math.floor(Math.min(Math.max(holdMs, 0), LONGEST_HOLD_MS) / HOLD_UNIT_MS), 1);
  payload.write(shortened(known.work), WORK_AT, 'hex');
  payload.write(shortened(known.status), STATUS_AT, 'hex');
  return payload;
}

/** Further flags and bytes are ignored, so that a newer agent can add some. */
export function parsePoll(payload: Buffer): ReceivedPoll | undefined {
  if (payload.length < POLL_BYTES) return undefined;
  const [work, status] = [payload.toString('hex', WORK_AT, STATUS_AT), payload.toString('hex', STATUS_AT, POLL_BYTES)];
  return {
    isHeartbeat: (payload.readUInt8() & HEARTBEAT_FLAG) !== 0,
    isReportSent: (payload.readUInt8() & REPORT_SENT_FLAG) !== 0,
    holdMs: Math.min(payload.readUInt16BE(1) * HOLD_UNIT_MS, LONGEST_HOLD_MS),
    knowsWork: (commit) => shortened(commit) === work,
    knowsStatus: (commit) => shortened(commit) === status,
  };
}

const commit = z.string().regex(/^[\da-f]{40}$/);
const answerSchema = z.object({ tips: z.object({ work: commit.optional(), status: commit.optional() }) });

export function pollAnswer({ work, status }: ClusterTips): string {
  return JSON.stringify({ tips: { work, status } });
}

/** Reads the body of a poll's 200. Undefined if it did not come from a gateway. */
export function parsePollAnswer(body: Buffer): ClusterTips | undefined {
  return parseAnswer(body, answerSchema)?.tips;
}
