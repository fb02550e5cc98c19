// The baseline for a first sync: nothing but the apply requests. Usage: node raw-applies.js FILE, where FILE has the
// server's address, the token and the requests.
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:https';

const { server, ca, token, stages } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const agent = new Agent({ ca, keepAlive: true });
const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/apply-patch+yaml' };

const apply = ({ path, body }) =>
  new Promise((resolve, reject) => {
    const answered = (response) => {
      if (response.statusCode === 201) response.resume().on('end', resolve);
      else reject(new Error(`${path} gave ${response.statusCode}.`));
    };
    request(`${server}${path}?fieldManager=raw`, { method: 'PATCH', agent, headers }, answered)
      .on('error', reject)
      .end(body);
  });

for (const stage of stages) {
  const queue = stage.values();
  const worker = async () => {
    for (const each of queue) await apply(each);
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}
agent.destroy();
