// The requests and reports of a push, as in gitprotocol-pack(5). Protocol version 2 does not change them.
import { GitError } from '../errors.js';
import { NULL_OID, checkOid } from '../objects/codec.js';
import { checkRefName } from '../ref-names.js';
import type { PushResult, RefUpdate } from '../remote.js';
import { FLUSH, PacketReader, pktLine, unexpectedResponse } from './pkt-line.js';

export function checkUpdates(updates: readonly RefUpdate[]): void {
  const seen = new Set<string>();
  for (const { ref, from, to } of updates) {
    if (seen.has(ref)) throw new GitError('InvalidInput', `One push cannot update ${ref} twice.`);
    seen.add(checkRefName(ref));
    for (const oid of [from, to]) if (oid !== undefined) checkOid(oid);
  }
}

/** The capabilities that a push can use. A server that speaks version 2 is assumed to offer all of them. */
export const PUSH_CAPABILITIES: ReadonlySet<string> = new Set(['report-status', 'side-band-64k', 'quiet', 'atomic']);

/**
 * Encodes the ref updates that precede the pack. Asks for git's side band, a second channel in the response, on which
 * the server sends the output of its hooks, and keep-alives while they run.
 */
export function encodePush(updates: readonly RefUpdate[], atomic: boolean, offered = PUSH_CAPABILITIES): Buffer {
  const requested = [...PUSH_CAPABILITIES].filter((name) => offered.has(name) && (atomic || name !== 'atomic'));
  const capabilities = `\0${requested.join(' ')}`;
  const lines = updates.map(({ ref, from = NULL_OID, to = NULL_OID }, index) =>
    pktLine(`${from} ${to} ${ref}${index === 0 ? capabilities : ''}`),
  );
  return Buffer.from(lines.join('') + FLUSH);
}

function splitReport(response: Buffer): { data: Buffer; messages: string } {
  const reader = new PacketReader(response);
  // A server without a side band sends the report directly.
  if (reader.isAt('unpack ')) return { data: response, messages: '' };
  const bands = reader.sideBands();
  reader.checkEnd();
  return bands;
}

export function decodePush(response: Buffer, updates: readonly RefUpdate[]): Map<string, PushResult> {
  const { data, messages } = splitReport(response);
  const lines = new PacketReader(data).lines(FLUSH);
  const unpack = lines.next().value;
  if (!unpack?.startsWith('unpack ')) throw unexpectedResponse();

  const requested = new Set(updates.map(({ ref }) => ref));
  const reported = new Map<string, { ok: boolean; reason: string }>();
  for (const line of lines) {
    const [, status, ref, reason = 'refused'] = /^(ok|ng) ([^ ]+)(?: (.*))?$/s.exec(line) ?? [];
    if (ref === undefined) throw unexpectedResponse();
    if (requested.has(ref)) reported.set(ref, { ok: status === 'ok' && unpack === 'unpack ok', reason });
  }
  const messageLines = messages.split(/[\r\n]+/).filter((line) => line.trim() !== '');
  return new Map(
    updates.map(({ ref }): [string, PushResult] => {
      const result = reported.get(ref);
      if (!result)
        throw new GitError(
          'Protocol',
          `The server's report does not say what became of ${ref}. The push may or may not have landed.`,
        );
      return [ref, result.ok ? { ok: true } : { ok: false, reason: explainRefusal(ref, result.reason, messageLines) }];
    }),
  );
}

/** Adds the server's messages to a refusal. The report itself says only "hook declined" or "failed to update ref". */
function explainRefusal(ref: string, reason: string, messages: readonly string[]): string {
  const aboutRef = messages.filter((line) => line.includes(`'${ref}'`));
  const details = (aboutRef.length > 0 ? aboutRef : messages).slice(0, 10).join(' ');
  return details ? `${reason} (${details.trim()})` : reason;
}
