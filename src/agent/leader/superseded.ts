/**
 * Another agent may have written to the cluster since this one read it, as when the Lease is lost. This agent must stop
 * leading, and read everything again before its next write.
 */
export class Superseded extends Error {
  override readonly name = 'Superseded';
}
