// What the ledger stores about Charts. All of it is plain JSON, and is never mutated.
import type { Diagnostic } from '../../../api/diagnostics.js';
import type { Capabilities } from '../capabilities.js';
import type { MaskedOutput } from '../masking/masked-output.js';
import type { HelmOutput } from '../run.js';
import type { ChartTraits } from '../traits.js';

/** What a render depends on, besides the chart and its values. Whatever the chart cannot see is left out. */
export interface RenderContext {
  readonly capabilities?: Capabilities;
  readonly isUpgrade?: true;
  /** The output whose objects `lookup` finds. */
  readonly previous?: MaskedOutput;
  /** Render as plain `helm template` does, which is how gitmada 0.1.0 rendered for every cluster. */
  readonly usesHelmDefaults?: true;
}

/** One run of Helm. It has either an output or errors. */
export interface Render extends RenderContext {
  /** A digest of the chart's files, the Chart's settings and the values. */
  readonly inputs: string;
  /** If some values are encrypted: a keyed hash of the same, which stays when a file is encrypted again. */
  readonly plainInputs?: string;
  readonly output?: MaskedOutput;
  readonly errors?: readonly Diagnostic[];
}

export type GoodRender = Render & { readonly output: MaskedOutput };

export const isGood = (render: Render | undefined): render is GoodRender => render?.output !== undefined;

/** Whether the render failed for a cause outside the source, so that it is worth repeating. */
export const isTransient = (render: Render | undefined): boolean =>
  render?.errors?.some(({ transient }) => transient) ?? false;

/** A Chart on one cluster. Without `render`, the cluster keeps the Works that it has. */
export interface Release {
  readonly inputs: string;
  readonly render?: GoodRender;
  /** The last attempt to render, if it failed. */
  readonly failed?: Render;
  /** The capabilities that the cluster has had since `inputs` changed, as far as the chart can see them. */
  readonly seen?: Capabilities;
  /** The render that gave the cluster its revision and its hooks, if only capabilities have changed since. */
  readonly hooksFrom?: GoodRender;
  /** What the cluster's record says, if the render that gave the cluster its revision was lost with the ledger. */
  readonly recovered?: { readonly revision?: string; readonly jobs?: string };
  /** Objects of earlier renders that `render` lacks, and that stay. See kept.ts. */
  readonly kept?: readonly { readonly render: GoodRender; readonly objects: readonly string[] }[];
  /** What the cluster ran when `inputs` changed. A Rollout or a suspension may still keep it there. */
  readonly before?: Release;
}

export type RenderedRelease = Release & { readonly render: GoodRender };

export const isRendered = (release: Release | undefined): release is RenderedRelease => release?.render !== undefined;

export interface StoredChart {
  /** The Chart's `namespace/name`. */
  readonly chart: string;
  /** The Helm release's `namespace/name`. A Chart that is renamed, and keeps this, keeps its renders. */
  readonly release: string;
  /** The Chart's last name, while some Works still carry that. */
  readonly formerly?: string;
  /** A digest of the selector of the overlay that defines the Chart. */
  readonly scope: string;
  /** By `inputs`. With these, a hub knows what a chart can see without downloading it. */
  readonly traits: Readonly<Record<string, ChartTraits>>;
  /** The clusters that have had the Chart longest come first. */
  readonly releases: readonly { readonly clusters: readonly string[]; readonly release: Release }[];
  /** For each set of values that no cluster has a render of: the render for Helm's default cluster. */
  readonly spares: readonly Render[];
  /** If the Chart has Jobs: what plain `helm template` makes of its own `values`. */
  readonly plain?: Render;
  /** The outputs that identify the Jobs which only some clusters get. See job-variants.ts. */
  readonly jobs?: { readonly basis: string; readonly outputs: readonly HelmOutput[] };
}
