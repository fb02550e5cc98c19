/** The command-line flags that name the repository and say how to authenticate to it. */
export interface RepoFlags {
  readonly repo: string;
  readonly token?: string;
  readonly tokenFile?: string;
  readonly username?: string;
  readonly githubAppId?: string;
  readonly githubAppKeyFile?: string;
  readonly githubAppInstallationId?: string;
  readonly githubAppApi?: string;
  readonly sshKeyFile?: string;
  readonly knownHostsFile?: string;
  readonly caFile?: string;
  readonly credentialPrefix?: string;
  readonly credentialsFile?: string;
}
