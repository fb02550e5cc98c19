import { expect, it } from 'vitest';
import { MUTANTS } from '../mutants.js';
import { findMarkers, instrumentedSources } from './markers.js';

it('finds each marker that a mutant names once in src/, and no other', () => {
  const named = new Set(Object.values(MUTANTS).flatMap(({ patches }) => Object.keys(patches)));
  const found = findMarkers().map(({ name }) => name);
  expect(found.toSorted()).toEqual([...named].sort());
});

it('refuses a patch whose marker is missing', async () => {
  await expect(instrumentedSources({ mutant: { patches: { 'no-such-marker': 'true' } } })).rejects.toThrow(
    '"mutant: no-such-marker" exactly once',
  );
});
