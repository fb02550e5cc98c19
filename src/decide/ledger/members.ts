import { z } from 'zod';
import type { Ledger, Member } from '../../api/ledger/ledger.js';
import { comparePositions } from '../../api/protocol/work.js';
import { digest, sameJson } from '../../base/json.js';
import { inListFile, stored } from '../../state/ledger-storage.js';
import { mayHaveHadWorks } from '../members/members.js';
import { type LedgerSection, type RecoveryEvidence, sameEntries, shiftEntries, shiftSince } from './section.js';

const { text, flag, count } = stored;

const taintSchema = z.object({
  key: z.string(),
  value: text,
  effect: z.enum(['NoSchedule', 'NoExecute']),
  since: z.number(),
  policy: text,
});

const moveSchema = z.object({
  to: text,
  url: z.string(),
  sequence: count,
  since: z.number(),
  wasShared: flag,
  isUnreadable: flag,
});

const formerRepoSchema = z.object({
  repo: text,
  sequence: count,
  since: z.number(),
  mustClose: flag,
  lastAccepted: z.array(z.string()).optional(),
  isConfirmed: flag,
});

const memberSchema: z.ZodType<Member> = z.object({
  name: z.string(),
  membershipId: z.string(),
  since: count,
  heartbeatSeconds: z.number().positive(),
  takesTurns: flag,
  liveness: z.enum(['NeverReported', 'Reporting', 'Silent']),
  hadWorks: flag,
  lastHeartbeat: text,
  lastSerial: z.number().optional(),
  lastHeardAt: z.number().optional(),
  silentSince: z.number().optional(),
  sealedSince: count.optional(),
  stateRepo: text,
  gatewayUrl: text,
  move: moveSchema.optional(),
  movedFrom: formerRepoSchema.optional(),
  agentKeys: z.array(z.string()).optional(),
  taints: z.array(taintSchema).optional(),
  leaving: z.object({ approved: flag, keepWorkloads: flag, emptied: flag }).optional(),
});

export const membersSection: LedgerSection<Ledger['members']> = {
  empty: () => new Map(),
  equal: sameEntries(sameJson),
  storage: inListFile('members.json', memberSchema, { keyOf: ({ name }) => name, isSorted: true, isRequired: true }),
  recover: recoverMembers,
  shiftTimes: shiftEntries(({ taints, move, movedFrom, ...member }, shift) => ({
    ...member,
    ...(taints && { taints: taints.map((taint) => shiftSince(taint, shift)) }),
    ...(move && { move: shiftSince(move, shift) }),
    ...(movedFrom && { movedFrom: shiftSince(movedFrom, shift) }),
  })),
};

function recoverMembers(
  { branches, earlier }: RecoveryEvidence,
  { fleetId, epoch, sequence }: Ledger,
): Ledger['members'] {
  return new Map(
    Array.from(branches, ([name, { settings, stamp }]): [string, Member] => {
      const known = earlier?.members.get(name);
      const isBranchNewer = !earlier || !known || comparePositions(stamp, earlier) > 0;
      const member: Member = {
        name,
        // An agent may manage objects that its work branch no longer lists, for example if the branch was restored from
        // a backup. A new membership id makes the agent orphan those objects instead of deleting them.
        membershipId: digest([fleetId, name, epoch]),
        since: sequence + 1,
        heartbeatSeconds: settings.heartbeatSeconds,
        takesTurns: settings.takesTurns,
        // These three matter only once the source has dropped the cluster or the gateway. Otherwise the next decision
        // reads them from the source again.
        stateRepo: (known ?? earlier?.departures?.find((each) => each.name === name))?.stateRepo,
        gatewayUrl: settings.gateway,
        agentKeys: settings.gateway !== undefined && isBranchNewer ? settings.agentKeys : known?.agentKeys,
        liveness: 'NeverReported',
        hadWorks: mayHaveHadWorks(known),
        leaving: settings.keepWorkloads ? { keepWorkloads: true } : undefined,
      };
      return [name, member];
    }),
  );
}

export const departuresSection: LedgerSection<Ledger['departures']> = {
  empty: () => undefined,
  equal: sameJson,
  storage: {
    headerSchema: stored.list(z.object({ name: z.string(), stateRepo: z.string(), since: z.number() })).optional(),
  },
  recover: ({ formerMembers }) => formerMembers,
  shiftTimes: (departures, shift) => departures?.map((each) => shiftSince(each, shift)),
};
