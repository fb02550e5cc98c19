import type { Manifest } from '../../../api/kubernetes/identity.js';
import type { Chart } from '../../../api/source/chart.js';
import { ensure } from '../../../base/collections.js';
import { type JsonObject, digest, isObject } from '../../../base/json.js';
import { BuildCache, BuildError } from '../../build/failure.js';
import { type StoredValues, idOf } from '../../build/stored-values.js';
import { type BuildOptions, readInput } from '../../build/workspace.js';
import { LoadCache } from '../../load-cache.js';
import type { ParsedFile } from '../../parse/parse-file.js';
import { type Capabilities, relevantCapabilities } from '../capabilities.js';
import type { ChartContents, ChartInputs } from '../contents.js';
import { fetchChart, keyOfChart } from '../download.js';
import { decryptInputs, encryptedInputsOf, withPlaintexts } from '../masking/encrypted-values.js';
import { renderMasked } from '../masking/index.js';
import { readHelmOutput } from '../output.js';
import { type HelmOutput, type HelmRequest, settingsOf } from '../run.js';
import { type ChartTraits, traitsOf } from '../traits.js';
import type { Render, RenderContext } from './model.js';

/** What all Charts and all loads share. */
export class RenderCaches {
  readonly archives = new BuildCache<Buffer>();
  readonly traits = new BuildCache<ChartTraits>();
  readonly outputs = new BuildCache<HelmOutput>();
  readonly parsed = new LoadCache<ParsedFile>();

  constructor(
    readonly options: BuildOptions,
    readonly values: StoredValues,
  ) {}

  endLoad(): void {
    for (const cache of [this.archives, this.traits, this.outputs, this.parsed]) cache.endLoad();
  }
}

/** What the ledger already has. */
export interface StoredRenders {
  readonly traits: ReadonlyMap<string, ChartTraits>;
  /** By `requestIdOf`. */
  readonly renders: ReadonlyMap<string, Render>;
}

export function requestIdOf({ inputs, capabilities, isUpgrade, previous, usesHelmDefaults }: Render): string {
  return [inputs, idOf(capabilities), isUpgrade, idOf(previous), usesHelmDefaults].join();
}

/** One version of a chart. Its files are read or downloaded only when something has to be rendered. */
export class ChartFiles {
  /** The same wherever the chart's folder is in the source. */
  readonly id: string;
  readonly paths: string;
  #reading?: WeakRef<Promise<ChartInputs>>;

  constructor(
    readonly contents: ChartContents,
    private readonly caches: RenderCaches,
  ) {
    // `plan` must get the id that the hub has, or it would take the chart for a changed one.
    const onHub: ChartContents = new Map([...contents].map((entry) => ('id' in entry[1] && entry[1].onHub) || entry));
    this.id = digest([...onHub].map(([path, each]) => [path, 'id' in each ? each.id : keyOfChart(each)]).sort());
    this.paths = digest([...contents.values()].map((each) => ('id' in each ? each.path : '')));
  }

  read(): Promise<ChartInputs> {
    let reading = this.#reading?.deref();
    if (!reading) {
      this.#reading = new WeakRef((reading = this.#read()));
      reading.catch(() => (this.#reading = undefined));
    }
    return reading;
  }

  async #read(): Promise<ChartInputs> {
    const { archives, options } = this.caches;
    const files = new Map<string, Buffer>();
    for (const [path, each] of this.contents) {
      const content =
        'id' in each ? readInput(each, options) : archives.build(keyOfChart(each), () => fetchChart(each, options));
      files.set(path, await content);
    }
    return { contents: this.contents, files };
  }
}

/** Renders one chart with one set of values, for any cluster. Helm runs once for each request that the chart can tell apart. */
export class Renderer {
  /** Ledgers hold this digest, and a release whose digest differs is upgraded. So its formula must not change. */
  readonly inputs: string;

  constructor(
    readonly chart: Chart,
    private readonly values: JsonObject,
    private readonly files: ChartFiles,
    private readonly stored: StoredRenders,
    readonly caches: RenderCaches,
  ) {
    this.inputs = digest([files.id, settingsOf(chart), chart.run, values]);
  }

  /** See `Render.plainInputs`. Undefined if no value is encrypted, or they cannot be decrypted here and now. */
  async plainInputs(): Promise<string | undefined> {
    const { chart, values, files, caches } = this;
    const [{ decrypter }, encrypted] = [caches.options, encryptedInputsOf({ chart, values })];
    if (!decrypter || encrypted.length === 0) return undefined;
    try {
      const plain = withPlaintexts({ values }, await decryptInputs(encrypted, decrypter));
      return decrypter.keyedHash([files.id, settingsOf(chart), chart.run, plain.values]);
    } catch (error) {
      if (error instanceof BuildError) return undefined;
      throw error;
    }
  }

  /** Throws a BuildError if the chart cannot be read. */
  async traits(): Promise<ChartTraits> {
    const { traits, values } = this.caches;
    const find = async (): Promise<ChartTraits> => values.intern(traitsOf(await this.files.read(), this.values));
    return this.stored.traits.get(this.inputs) ?? traits.build(this.inputs, find);
  }

  /** A cluster's version, and those of its APIs that the chart can ask about. Undefined if the chart reads neither. */
  async visible(capabilities: Capabilities | undefined): Promise<Capabilities | undefined> {
    const relevant = relevantCapabilities(await this.traits(), capabilities);
    return relevant && capabilities && this.caches.values.intern({ ...capabilities, apis: relevant.apis });
  }

  async render(context: RenderContext): Promise<Render> {
    const traits = await this.traits();
    const { usesLookup, readsReleaseState, readsCapabilities } = traits;
    const capabilities = relevantCapabilities(traits, context.capabilities);
    const asked: Render = {
      inputs: this.inputs,
      capabilities: capabilities && this.caches.values.intern(capabilities),
      isUpgrade: readsReleaseState ? context.isUpgrade : undefined,
      previous: usesLookup ? context.previous : undefined,
      usesHelmDefaults: readsCapabilities || usesLookup ? context.usesHelmDefaults : undefined,
    };
    const id = requestIdOf(asked);
    return this.stored.renders.get(id) ?? this.caches.values.intern({ ...asked, ...(await this.#run(id, asked)) });
  }

  async request({ capabilities, isUpgrade, previous, usesHelmDefaults }: RenderContext): Promise<HelmRequest> {
    const { usesLookup, readsReleaseState, readsCapabilities } = await this.traits();
    // Without an API server Helm takes half the time. An encrypted value may hold a template that the traits miss.
    const needsServer = usesLookup || readsReleaseState || readsCapabilities || (this.chart.encrypted ?? []).length > 0;
    return {
      chart: this.chart,
      inputs: await this.files.read(),
      values: this.values,
      capabilities,
      isUpgrade: isUpgrade ?? false,
      previous: (previous?.objects.map(({ value }) => value).filter(isObject) ?? []) as Manifest[],
      followsInstall: previous?.masked && !previous.masked.hadPrevious,
      usesHelmDefaults: needsServer ? usesHelmDefaults : true,
    };
  }

  /** An output's templates. Equal outputs give the very same objects. */
  read(output: HelmOutput): ParsedFile {
    const { name, releaseName, namespace, labels, run, passed, location } = this.chart;
    const key = digest([idOf(output), this.files.paths, name, releaseName, namespace, labels, run, passed, location]);
    return ensure(this.caches.parsed, key, () => readHelmOutput(this.chart, output, this.files.contents));
  }

  async #run(id: string, context: RenderContext): Promise<Pick<Render, 'output' | 'errors' | 'plainInputs'>> {
    const { outputs, values, options } = this.caches;
    try {
      const output = await outputs.build(id, async () => {
        const { objects, ...rest } = await renderMasked(await this.request(context), options);
        return values.intern({ ...rest, objects: objects.map((object) => values.intern(object)) });
      });
      const errors = this.read(output).diagnostics.filter(({ severity }) => severity === 'error');
      return errors.length > 0 ? { errors } : { output, plainInputs: await this.plainInputs() };
    } catch (error) {
      if (!(error instanceof BuildError)) throw error;
      return { errors: [error.diagnostic] };
    }
  }
}
