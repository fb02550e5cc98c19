const SECRET = 'for a benchmark';

/** The flags that make a hub or an agent accept `announcePush`. The daemon logs the address that it listens on. */
export const webhookFlags = (port: number) => ['--listen', `127.0.0.1:${port}`, '--webhook-secret', SECRET];
export const WEBHOOK_FLAGS = webhookFlags(0);

export const announcePush = (webhook: string | URL, ref: string) =>
  fetch(webhook, {
    method: 'POST',
    headers: { 'x-gitlab-event': 'Push Hook', 'x-gitlab-token': SECRET },
    body: JSON.stringify({ ref }),
  });

/** A git hook that does the same for each ref. Like a forge, it does not make the push wait for the answer. */
export const postReceiveHook = (webhook: string) => `#!/bin/sh
while read -r _ _ ref; do
  curl -s --noproxy '*' -H 'x-gitlab-event: Push Hook' -H 'x-gitlab-token: ${SECRET}' \\
    -d "{\\"ref\\":\\"$ref\\"}" ${webhook} </dev/null >/dev/null 2>&1 &
done
`;

/** The body of the request that adds a webhook to a Gitea repository. */
export const giteaWebhook = (url: string) => ({
  type: 'gitea',
  active: true,
  events: ['push'],
  config: { url, content_type: 'json', secret: SECRET },
});
