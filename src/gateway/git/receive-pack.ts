// The server side of git-receive-pack. A cluster may move one ref, its own status branch.
import { NULL_OID, type Oid } from '../../git/objects/codec.js';
import { FLUSH, PacketReader, pktLine } from '../../git/protocol/pkt-line.js';
import { type PushResult, type RefUpdate, stale } from '../../git/remote.js';
import { statusRef } from '../../state/refs.js';
import type { GatewayService } from '../service.js';
import { BadReport, readReportPack } from './report-pack.js';
import { BadGitRequest, inSideBand, readLines } from './request.js';

/** More than one update is refused, but with a reason for each ref. */
const MAX_UPDATES = 8;
const MAX_REASON_LENGTH = 2000;
const COMMAND = /^([0-9a-f]{40}) ([0-9a-f]{40}) ([!-~]{1,300})(?:\0(.*))?$/;

type Writer = Pick<GatewayService, 'store' | 'tipsOf' | 'pushStatus'>;

/** Answers a push with git's report. Throws BadGitRequest, or whatever `pushStatus` throws. */
export async function serveReceivePack(
  service: Writer,
  cluster: string,
  body: Buffer,
  signal: AbortSignal,
): Promise<Buffer> {
  const reader = new PacketReader(body);
  const commands = readLines(reader, FLUSH, MAX_UPDATES).map(parseCommand);
  const [first] = commands;
  if (!first) throw new BadGitRequest('The push names no ref.');
  const result =
    commands.length === 1
      ? await receive(service, cluster, first, reader.rest(), signal)
      : refused('the gateway takes one ref in each push');
  const outcome = (ref: string): string =>
    result.ok ? `ok ${ref}` : `ng ${ref} ${result.reason.slice(0, MAX_REASON_LENGTH).replace(/\s+/g, ' ')}`;
  const report = Buffer.from(['unpack ok', ...commands.map(({ ref }) => outcome(ref))].map(pktLine).join('') + FLUSH);
  return first.capabilities.includes('side-band-64k') ? inSideBand(report) : report;
}

function parseCommand(line: string): RefUpdate & { capabilities: string[] } {
  const [, from, to, ref, capabilities = ''] = COMMAND.exec(line) ?? [];
  if (ref === undefined) throw new BadGitRequest('The push has a malformed command.');
  const given = (oid: Oid | undefined): Oid | undefined => (oid === NULL_OID ? undefined : oid);
  return { ref, from: given(from), to: given(to), capabilities: capabilities.split(' ') };
}

const refused = (reason: string): PushResult => ({ ok: false, reason });

async function receive(
  service: Writer,
  cluster: string,
  { ref, from, to }: RefUpdate,
  pack: Buffer,
  signal: AbortSignal,
): Promise<PushResult> {
  if (ref !== statusRef(cluster) || to === undefined)
    return refused(`the cluster ${cluster} may only update ${statusRef(cluster)}`);
  // Compare first, because the pack has deltas against the commit that the agent expects.
  const { status } = service.tipsOf(cluster);
  if (from !== status) return stale(status);
  try {
    const objects = readReportPack(pack, to, service.store, status);
    return await service.pushStatus(cluster, { from, to, objects }, signal);
  } catch (error) {
    if (error instanceof BadReport) return refused(error.message);
    throw error;
  }
}
