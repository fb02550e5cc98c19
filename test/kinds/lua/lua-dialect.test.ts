import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import wasmoon from 'wasmoon';
import { loadInterpreter } from '../../../src/kinds/load.js';

const widget = (spec = {}) => ({ apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w' }, spec });

async function load(script, loader = loadInterpreter) {
  const { apiVersion, kind } = widget();
  const { interpreter, problems } = await loader([{ apiVersion, kind, operation: 'statusReflection', script }]);
  expect(problems).toEqual([]);
  return interpreter;
}

/** The body starts on line 2. */
const reflecting = (body) => `function ReflectStatus(obj)\n${body}\nend`;
const run = async (body, spec = {}) => (await load(reflecting(body))).reflectStatus(widget(spec));

describe('Lua 5.1', () => {
  it.each([
    ['6/2 .. ""', '3'],
    ['obj.spec.n .. "Gi"', '4Gi'],
    ['tostring(2^50) .. " " .. 0.1 .. " " .. -7/2', '1125899906842624 0.1 -3.5'],
    ['table.concat({1.0, 2.5, "x"}, ",")', '1,2.5,x'],
    ['string.format("%d %03d %s %v %.1f%%", 3.0, 7.9, 8/2, true, 1)', '3 007 4 true 1.0%'],
    ['select("#", unpack({1, 2, 3})) + table.getn({1}) + table.maxn({[5] = 1})', 9],
    ['math.pow(2, 10) + math.mod(7, 4) + math.log10(1000)', 1030],
    ['("abcdef"):sub(1, 7/2):upper()', 'ABC'],
    ['math.ceil(obj.spec.n / "3")', 2],
    ['obj.spec.n * 2^62 * 4 > 0', true],
    ['tonumber(obj.spec.absent) == nil', true],
    [String.raw`"a\.b\\.\65" .. [[\.]] -- it's "fine` + '\n', String.raw`a.b\.A\.`],
    ['{ xpcall(function() error("x", 0) end, function(e) return e .. "!" end) }', [false, 'x!']],
    ['{ ("a.b"):find(".", 1, true) }', [2, 2]],
    ['os.time({ year = 2000, month = 1, day = 2, hour = 0 })', 946771200],
    ['require("kube").resourceAdd("1Gi", nil, "512Mi")', '1536Mi'],
    ['require("kube").resourceAdd("100m", 2)', '2100m'],
    ['require("kube").getResourceQuantity("1Ki") + require("kube").getResourceQuantity("500m")', 1024.5],
    ['require("kube").getResourceQuantity(nil)', 0],
    ['pcall(require("kube").getResourceQuantity, "-1")', false],
    ['pcall(require("kube").getPodDependencies, {})', false],
    ['io or debug or coroutine or package or os.execute or os.getenv or os.clock or string.pack or "none"', 'none'],
  ])('%s', async (expression, value) => {
    expect(await run(`return { value = ${expression} }`, { n: 4 })).toEqual({ value });
  });

  it('sorts, inserts, removes and iterates', async () => {
    const body = `
      local list, keys, words = { 5, 3, 9, 1 }, {}, {}
      table.sort(list, function(a, b) return a > b end)
      table.insert(list, 0) table.insert(list, 1, 7) table.remove(list, 2) table.remove({})
      for key in pairs({ b = 1, a = 1, "x", "y", c = 1 }) do keys[#keys + 1] = key end
      for key, value in ("a=1,b=,c=3"):gmatch("(%w+)=(%w*)") do words[key] = value end
      return { list = list, keys = keys, words = words }`;
    expect(await run(body)).toEqual({
      list: [7, 5, 3, 1, 0],
      keys: [1, 2, 'a', 'b', 'c'],
      words: { a: '1', b: '', c: '3' },
    });
  });

  it('lets a script use the names of library functions for its own globals', async () => {
    const body = 'type, error, tostring, select = "", "", "", "" return { value = string.format("%s", 1) }';
    expect(await run(body)).toEqual({ value: '1' });
  });

  it('matches patterns as the C library does', async () => {
    const find = `local r = { pcall(string.find, obj.spec.subject, obj.spec.pattern) }
      return { found = r[1] and table.concat(r, "|", 2) or "error" }`;
    const ours = await load(reflecting(find));
    const stock = await new wasmoon.LuaFactory().createEngine();
    const theirs = stock.doStringSync(`return function(subject, pattern)
      local obj = { spec = { subject = subject, pattern = pattern } } ${find} end`);
    const items = 'a b . %d %A %. [ab] [^a] [a-c%d] []] * + - ? ( ) () (a*) (.-) %1 %b() %f[%w] ^ $'.split(' ');
    const text = (parts) => fc.array(fc.constantFrom(...parts), { maxLength: 6 }).map((chosen) => chosen.join(''));
    fc.assert(
      fc.property(text([...'aab1.()]']), text(items), (subject, pattern) => {
        // The C library searches for a pattern without special characters as plain text.
        fc.pre(/[$%(*+.?[^-]/.test(pattern));
        expect(ours.reflectStatus(widget({ subject, pattern }))).toEqual(theirs(subject, pattern));
      }),
      { seed: 1, numRuns: 3000 },
    );
    stock.global.close();
  });
});

describe('a script that misbehaves', () => {
  const grow = 'local s = "a" for i = 1, 20 do s = s .. s end';
  it.each([
    ['while true do end', /instructions/],
    ['while true do pcall(function() while true do end end) end', /instructions/],
    ['local function spin() while true do xpcall(spin, spin) end end spin()', /instructions/],
    ['local function f() return 1 + f() end f()', /stack overflow/],
    ['local function f(...) return f(1, ...) end f()', /instructions/],
    ['local s = "a" while true do pcall(function() s = s .. s .. s .. s .. s .. s .. s .. s end) end', /64 MiB/],
    [`${grow} local t = {} for i = 1, 500 do t[i] = s end table.concat(t)`, /64 MiB/],
    [`${grow} s:find(".-.-.-.-b")`, /instructions/],
    [`${grow} s:find(s:sub(1, 500000) .. "b", 1, true)`, /instructions/],
    ['local t = {} while true do table.insert(t, 1, 1) end', /instructions/],
    ['table.sort({ 1, 2 }, function() while true do end end)', /instructions/],
    ['return unpack({}, 1, 1e9)', /too many results/],
    ['setmetatable({}, { __gc = print })', /setmetatable is not available/],
    ['return ("a"):rep(9)', /string.rep is not available/],
    ['return require("io")', /module 'io' not found/],
    ['return obj.status.ready', /attempt to index a nil value/],
    ['error({})', /not a string/],
    ['return require("kube").resourceAdd("lots")', /kube.resourceAdd: "lots" is not a quantity/],
  ])('fails only its own call: %s', { timeout: 120_000 }, async (body, reason) => {
    const interpreter = await load(reflecting(`if obj.spec.bad then ${body} end return { fine = true }`));
    const message = new RegExp(`^ReflectStatus for Widget failed at line 2 of its script: .*${reason.source}`);
    expect(() => interpreter.reflectStatus(widget({ bad: true }))).toThrow(message);
    expect(interpreter.reflectStatus(widget())).toEqual({ fine: true });
  });

  it('loads although its top level loops', async () => {
    const interpreter = await load('\n\nwhile true do end');
    expect(() => interpreter.reflectStatus(widget())).toThrow(/line 3 .*instructions/);
  });

  it.each([
    ['local t = { a = {} } t.a.b = t return t', /a.b contains itself/],
    ['local t = { 1 } for i = 1, 60 do t = { t, t } end return { t = t }', /larger than 8 MiB/],
    ['local t = { 1 } for i = 1, 300 do t = { t } end return { t = t }', /nested more than 200/],
    ['return { a = { 1, x = 1 } }', /a mixes list elements/],
    ['return { a = { [1e9] = 1 } }', /no element 1/],
    ['return { a = 0/0 }', /a is NaN/],
    ['return { a = { print } }', /a\[\] is a function/],
    ['return nil', /returned nil/],
  ])('has its result refused: %s', async (body, reason) => {
    await expect(run(body)).rejects.toThrow(reason);
  });
});

describe('purity', () => {
  const revealing = reflecting(`
    calls = (calls or 0) + 1
    string.seen = (string.seen or 0) + 1
    local order = {}
    for key in next, { one = 1, two = 1, three = 1, four = 1, five = 1, six = 1, [{}] = 1 } do
      order[#order + 1] = tostring(key)
    end
    return { calls = calls, seen = string.seen, order = order, random = math.random(1e9), f = tostring(print) }`);

  it('gives the same answer on every call, and in a VM that started at another time', async () => {
    const interpreter = await load(revealing);
    const first = interpreter.reflectStatus(widget());
    expect(first).toMatchObject({ calls: 1, seen: 1 });
    expect(interpreter.reflectStatus(widget())).toEqual(first);

    vi.resetModules();
    vi.setSystemTime(new Date('2040-01-01'));
    const other = await load(revealing, (await import('../../../src/kinds/load.js')).loadInterpreter);
    vi.useRealTimers();
    expect(other.reflectStatus(widget())).toEqual(first);
  });

  it('shows scripts the time that it was given, in UTC', async () => {
    const interpreter = await load(reflecting('return { time = os.time(), date = os.date("%Y-%m-%d %H:%M") }'));
    expect(interpreter.reflectStatus(widget())).toEqual({ time: 0, date: '1970-01-01 00:00' });
    expect(interpreter.at(946771260_500).reflectStatus(widget())).toEqual({
      time: 946771260,
      date: '2000-01-02 00:01',
    });
  });

  it('prints nothing', async () => {
    const log = vi.spyOn(console, 'log');
    expect(await run('print("hello") return { done = true }')).toEqual({ done: true });
    expect(log).not.toHaveBeenCalled();
    log.mockRestore();
  });

  it('keeps nothing from 10,000 calls, half of them cut short', async () => {
    // Memory and the C stack are of fixed size, so a leak in either would change an address or end in an error.
    const interpreter = await load(reflecting('return { address = tostring({}) }'));
    const first = interpreter.reflectStatus(widget());
    const aborting = await load(reflecting('local s = "a" for i = 1, 17 do s = s .. s end pcall(pcall, os.date, s)'));
    for (let round = 0; round < 5000; round++) {
      expect(() => aborting.reflectStatus(widget())).toThrow(/instructions/);
      expect(interpreter.reflectStatus(widget())).toEqual(first);
    }
  }, 120_000);
});
