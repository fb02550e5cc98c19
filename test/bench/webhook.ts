const SECRET = 'for a benchmark';

/** The flags that make a hub or an agent accept `announcePush`. The daemon logs the address that it listens on. */
export const WEBHOOK_FLAGS = ['--listen', '127.0.0.1:0', '--webhook-secret', SECRET];

export const announcePush = (webhook: string | URL, ref: string) =>
  fetch(webhook, {
    method: 'POST',
    headers: { 'x-gitlab-event': 'Push Hook', 'x-gitlab-token': SECRET },
    body: JSON.stringify({ ref }),
  });
