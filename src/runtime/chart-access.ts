/** What a download from one chart repository or registry may use. */
export interface RepositoryAccess {
  readonly login?: { readonly username: string; readonly password: string };
  /** PEM certificates to trust besides the system's. */
  readonly authorities?: string;
}

/** Looks up the access for a chart's `https://`, `http://` or `oci://` URL. Throws if a file of settings is unusable. */
export type ChartAccess = (url: string, options: { readonly plainHttp: boolean }) => RepositoryAccess;
