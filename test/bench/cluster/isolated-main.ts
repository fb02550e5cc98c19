// The child process of isolation.ts. It sends its results to its parent, and exits if the parent does.
process.on('disconnect', () => process.exit(1));
const [module, setting] = process.argv.slice(2);
const { measure } = await import(module);
const rows = await measure({ ...JSON.parse(setting), progress: (progress) => process.send({ progress }) });
process.send({ rows }, () => process.exit());

export {};
