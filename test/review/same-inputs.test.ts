import { describe, expect, it } from 'vitest';
import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { decideAgain } from '../../src/review/explain/explain.js';
import { preview } from '../../src/review/preview.js';
import { readFleet } from '../../src/status/read/read-fleet.js';
import { HubRig } from '../hub/rig.js';
import { cluster, deployment, divided, policy } from '../support/manifests.js';

describe('plan, approve and explain', () => {
  it("go by the git host's push budget, as the hub does", async () => {
    const rig = await HubRig.create();
    Object.assign(rig.remote, { url: 'https://github.com/example/fleet.git' });
    const web = deployment('web', 12);
    const clusters = Array.from({ length: 12 }, (_, at) => cluster(`c${at}`));
    const clusterTolerations = [
      { key: 'cluster.karmada.io/unreachable', operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 60 },
    ];
    await rig.commit([
      clusters,
      web,
      policy('web', [web], { ...divided(), clusterTolerations }, { failover: { cluster: {} } }),
    ]);
    const { diagnostics } = await rig.hub().step();
    expect(diagnostics.map(({ code }) => code)).toEqual(['TolerationTooShort']);

    const live = await readFleet(new FleetReader(rig.remote));
    const previewed = preview(live.state, { usable: live, diagnostics: [] }, rig.time).decision;
    for (const decision of [previewed, decideAgain(live, rig.time)]) {
      expect(decision.ledger.members.get('c0').heartbeatSeconds).toBe(320);
      expect(decision.diagnostics).toEqual(diagnostics);
      expect(decision.ledger).toBe(live.state.ledger);
    }
  });
});
