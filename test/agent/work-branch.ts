import { workRef } from '../../src/state/refs.js';
import { writeWorkCommit, writeWorkTree } from '../../src/state/work-branch.js';
import { withOrder } from './ordering/order-tree.js';

/** Returns a function that pushes the next commit to the work branch of the cluster `a`. */
export function workBranchIn(repository, clock) {
  let [previous, sequence] = [undefined, 0];
  return (works, settings, order) => {
    const { store } = repository;
    const tree = withOrder(store, writeWorkTree(store, { heartbeatSeconds: 60, ...settings }, works), order);
    const stamp = { fleetId: 'f', cluster: 'a', membershipId: 'm', epoch: 1, sequence: ++sequence, ledgerCommit: 'c' };
    previous = writeWorkCommit(store, { tree, stamp, previous, now: clock.now() });
    repository.setRef(workRef('a'), previous);
  };
}
