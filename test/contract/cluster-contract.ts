import { describe, test } from 'vitest';
import { namespace } from '../support/manifests.js';
import { deletionCases } from './deletion-cases.js';
import { jobCases } from './job-cases.js';
import { readCases } from './read-cases.js';
import { Scene, type Subject } from './subject.js';
import { writeCases } from './write-cases.js';

export async function openScene(subject: Subject, name: string): Promise<Scene> {
  const scene = new Scene(subject, name);
  await scene.create(namespace(name));
  return scene;
}

/** Declares a test for every case. The tests run concurrently, because some wait ten seconds on a real cluster. */
export function clusterContract(subject: () => Subject): void {
  describe.concurrent('the cluster contract', () => {
    Object.entries({ ...deletionCases, ...jobCases, ...readCases, ...writeCases }).forEach(([name, run], index) => {
      test(name, async () => run(await openScene(subject(), `case-${index}`)));
    });
  });
}
