/**
 * Lua code that runs once at start-up. It reduces Lua 5.4's standard library to the subset of Lua 5.1 that Karmada
 * offers. Each C function that can do more than linear work is replaced, or charged to the instruction budget.
 * `host.native` wraps a Lua function as a C function, so that a tail call to it keeps the script's line on the stack
 * for error messages.
 */
export const LIBRARY = String.raw`
local host, kube = ...
local charge, native, search = host.charge, host.native, host.search
local error, next, pcall, select, tonumber, tostring, type = error, next, pcall, select, tonumber, tostring, type
local atan, ceil, floor, log, random, randomseed =
  math.atan, math.ceil, math.floor, math.log, math.random, math.randomseed
local concat, insert, pack, remove, sort, unpack =
  table.concat, table.insert, table.pack, table.remove, table.sort, table.unpack
local byte, format, gmatch, gsub, sub, date = string.byte, string.format, string.gmatch, string.gsub, string.sub, os.date
local G = _G

local function keep(library, names)
  local wanted = {}
  for name in gmatch(names, '%S+') do wanted[name] = true end
  for name in next, library do
    if not wanted[name] then library[name] = nil end
  end
end

local function refuse(library, prefix, names)
  for name in gmatch(names, '%S+') do
    library[name] = native(function() error(prefix .. name .. ' is not available to interpreter scripts', 0) end)
  end
end

local function define(library, functions)
  for name, body in next, functions do library[name] = native(body) end
end

local function expect(value, wanted, name)
  if wanted == 'string' and type(value) == 'number' then return tostring(value) end
  if type(value) == wanted then return value end
  error(format("bad argument to '%s' (%s expected, got %s)", name, wanted, type(value)), 0)
end

-- Lua 5.1 truncates wherever 5.4 demands a whole number.
local function whole(value, name, default)
  if value == nil and default then return default end
  local number = expect(tonumber(value) or value, 'number', name)
  return number < 0 and ceil(number) or floor(number)
end

keep(math, 'abs acos asin atan ceil cos deg exp floor fmod huge log max min modf pi rad sin sqrt tan')
keep(string, 'char len lower reverse upper')
keep(table, '')
keep(os, '')
keep(G, '_G assert error ipairs math next os pcall select string table tonumber tostring type')
refuse(G, '', [[collectgarbage dofile getfenv getmetatable load loadfile loadstring module newproxy
  rawequal rawget rawset setfenv setmetatable]])
refuse(string, 'string.', 'dump gsub rep')
G._VERSION = 'Lua 5.1'

local modules = { kube = kube, math = math, os = os, string = string, table = table }

define(G, {
  print = function() end,
  require = function(name)
    return modules[name] or error("module '" .. tostring(name) .. "' not found. Only 'kube' can be required", 0)
  end,
  -- The handler runs after the stack has unwound, which no script can tell without the debug library.
  xpcall = function(body, handler, ...)
    local results = pack(pcall(body, ...))
    if results[1] then return unpack(results, 1, results.n) end
    return false, (select(2, pcall(handler, results[2])))
  end,
  unpack = function(list, first, last)
    first, last = whole(first, 'unpack', 1), whole(last, 'unpack', #expect(list, 'table', 'unpack'))
    if last + 0.0 - first >= 8000 then error('too many results to unpack', 0) end
    charge((last + 0.0 - first) / 4)
    return unpack(list, first, last)
  end,
  pairs = function(subject)
    local keys, names, others = {}, {}, {}
    for key in next, expect(subject, 'table', 'pairs') do
      local group = type(key) == 'number' and keys or type(key) == 'string' and names or others
      group[#group + 1] = key
    end
    charge((#keys + #names) * log(#keys + #names + 1, 2))
    sort(keys)
    sort(names)
    for i = 1, #names do keys[#keys + 1] = names[i] end
    for i = 1, #others do keys[#keys + 1] = others[i] end
    local at = 0
    return function()
      repeat at = at + 1 until keys[at] == nil or subject[keys[at]] ~= nil
      return keys[at], subject[keys[at]]
    end, subject, nil
  end,
})

local function ascending(a, b) return a < b end

-- A merge sort, because the built-in one takes its pivots from the clock.
local function sorted(list, first, last, before)
  if first >= last then return { list[first] } end
  local middle = (first + last) // 2
  local left, right = sorted(list, first, middle, before), sorted(list, middle + 1, last, before)
  local merged, l, r = {}, 1, 1
  for i = 1, last - first + 1 do
    if l > middle - first + 1 or (r <= last - middle and before(right[r], left[l])) then
      merged[i], r = right[r], r + 1
    else
      merged[i], l = left[l], l + 1
    end
  end
  return merged
end

define(table, {
  getn = function(list) return #expect(list, 'table', 'getn') end,
  maxn = function(list)
    local largest = 0
    for key in next, expect(list, 'table', 'maxn') do
      if type(key) == 'number' and key > largest then largest = key end
    end
    return largest
  end,
  concat = function(list, separator, first, last)
    local size = #expect(list, 'table', 'concat')
    charge(size / 2)
    first, last = whole(first, 'concat', 1), whole(last, 'concat', size)
    return concat(list, separator, first < 1 and 1 or first, last > size and size or last)
  end,
  insert = function(list, ...)
    local size, position, value = #expect(list, 'table', 'insert'), ...
    if select('#', ...) < 2 then position, value = size + 1, position end
    position = whole(position, 'insert')
    if position < 1 or position > size then list[position] = value return end
    charge((size - position) / 2)
    insert(list, position, value)
  end,
  remove = function(list, position)
    local size = #expect(list, 'table', 'remove')
    position = whole(position, 'remove', size)
    if position < 1 or position > size then return nil end
    charge((size - position) / 2)
    return remove(list, position)
  end,
  sort = function(list, before)
    local size = #expect(list, 'table', 'sort')
    local result = sorted(list, 1, size, before or ascending)
    for i = 1, size do list[i] = result[i] end
  end,
})
table.unpack = G.unpack

local function find(name, subject, pattern, from, plain)
  subject, pattern, from = expect(subject, 'string', name), expect(pattern, 'string', name), whole(from, name, 1)
  if from < 0 then from = #subject + from + 1 end
  if from > #subject then from = #subject + 1 end
  return search(subject, pattern, from < 1 and 0 or from - 1, plain and 1 or 0)
end

local function captures(subject, first, last, ...)
  if not first then return nil end
  if select('#', ...) == 0 then return sub(subject, first, last) end
  return ...
end

define(string, {
  find = function(subject, pattern, from, plain) return find('find', subject, pattern, from, plain) end,
  match = function(subject, pattern, from) return captures(subject, find('match', subject, pattern, from)) end,
  gmatch = function(subject, pattern)
    subject, pattern = expect(subject, 'string', 'gmatch'), expect(pattern, 'string', 'gmatch')
    local from = 0
    local function advance(first, last, ...)
      from = not first and #subject + 1 or last < first and first or last
      return captures(subject, first, last, ...)
    end
    return function()
      if from <= #subject then return advance(search(subject, pattern, from, 0)) end
    end
  end,
  sub = function(subject, first, last)
    return sub(expect(subject, 'string', 'sub'), whole(first, 'sub'), whole(last, 'sub', -1))
  end,
  byte = function(subject, first, last)
    first = whole(first, 'byte', 1)
    local part = sub(expect(subject, 'string', 'byte'), first, whole(last, 'byte', first))
    charge(#part / 4)
    return byte(part, 1, -1)
  end,
  -- Karmada formats with Go's verbs, of which scripts use %v.
  format = function(template, ...)
    local values, at = pack(...), 0
    charge(#expect(template, 'string', 'format') / 4)
    return (gsub(template, '(%%[-+ #.%d]*)(.?)', function(flags, verb)
      if verb == '%' then return verb end
      at = at + 1
      local value = values[at]
      if verb == 'v' or verb == 's' then
        return flags == '%' and tostring(value) or format(flags .. 's', tostring(value))
      end
      if verb == 'd' or verb == 'i' or verb == 'c' or verb == 'o' or verb == 'x' or verb == 'X' then
        value = whole(value, 'format')
      end
      return format(flags .. verb, value)
    end))
  end,
})
string.gfind = string.gmatch

randomseed(0)
local exp, fmod = math.exp, math.fmod
define(math, {
  atan2 = function(y, x) return atan(y, x) end,
  cosh = function(x) return (exp(x) + exp(-x)) / 2 end,
  sinh = function(x) return (exp(x) - exp(-x)) / 2 end,
  tanh = function(x) return 1 - 2 / (exp(2 * x) + 1) end,
  frexp = function(x)
    if x == 0 then return 0, 0 end
    local exponent = floor(log(x < 0 and -x or x, 2)) + 1
    return x / 2 ^ exponent, exponent
  end,
  ldexp = function(x, exponent) return x * 2 ^ exponent end,
  log10 = function(x) return log(x, 10) end,
  mod = function(x, y) return fmod(x, y) end,
  pow = function(x, y) return x ^ y end,
  random = function(low, high)
    if low == nil then return random() end
    if high == nil then low, high = 1, low end
    return random(whole(low, 'random'), whole(high, 'random'))
  end,
  randomseed = function(seed) randomseed(whole(seed, 'randomseed')) end,
})

define(os, {
  time = function(fields)
    if fields == nil then return host.now() end
    expect(fields, 'table', 'time')
    local function field(name, default) return whole(fields[name], 'time', default) end
    return host.utc(field('year'), field('month'), field('day'), field('hour', 12), field('min', 0), field('sec', 0))
  end,
  date = function(layout, time)
    layout = expect(layout or '%c', 'string', 'date')
    charge(#layout * 200)
    return date(sub(layout, 1, 1) == '!' and layout or '!' .. layout, whole(time or host.now(), 'date'))
  end,
})
`;

/**
 * Matches Lua comments, long strings and quoted strings. The first two have no escapes, and are matched only to skip
 * them.
 */
const TEXT = /(?:--)?\[(=*)\[[^]*?(?:\]\1\]|$)|--[^\n]*|(["'])(?:\\[^]|(?!\2)[^\\\n])*\2?/g;

/** Lua 5.1 reads an unknown escape, such as `\.`, as the character itself. Lua 5.4 refuses it. */
export function withoutUnknownEscapes(script: string): string {
  return script.replace(TEXT, (text, _level, quote) =>
    quote
      ? text.replace(/\\([^])/g, (escape, next: string) => (/[abfnrtv\\"'\d\r\n]/.test(next) ? escape : next))
      : text,
  );
}
