-- The count of one limiter, in the hash KEYS[1]. Times are microseconds on the
-- server's clock. Every number that is kept is whole and below 2^53, and so exact.
--
-- Returns the wait (0 if granted), a receipt for the grant, the permits in use, and
-- the times until the first and the last of those come back.

local key = KEYS[1]
local kind, permits, period, capacity = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local action, weight, receipt = ARGV[5], tonumber(ARGV[6]), tonumber(ARGV[7])
local horizon, random = tonumber(ARGV[8]), tonumber(ARGV[9])
-- The time that a refused caller has to come back in.
local within = tonumber(ARGV[10])
-- For a settlement: the grant's new weight, and the time since it was made.
local settled, age = tonumber(ARGV[11]), tonumber(ARGV[12])
local more, less = 0, 0
if action == 'give back' then
  less = weight
elseif action == 'settle' then
  more, less = math.max(0, settled - weight), math.max(0, weight - settled)
end
local corrects = action == 'give back' or action == 'settle'
-- Every version reads the permits in use as 32 bits.
local MOST = 4294967295

-- Lua's own conversion keeps only 14 digits.
local function text(number)
  return string.format('%.0f', number)
end

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local state = redis.call('HMGET', key, 'used', 'at', 'promised', 'oldest', 'newest', 'lows')
local used, at = tonumber(state[1]) or 0, tonumber(state[2]) or now
-- The time that the latest refused caller was told to return at.
local promised = now >= at and tonumber(state[3]) or 0

-- Each kind gives the wait, the permits in use, and when the first and last come back.
local count = {}

-- How near to full a bucket has come since each moment, as pairs of a time and the least
-- `used` since any grant before that time, both rising. A refund is no more than that,
-- since the rest would have overflowed. The field is the pairs, and then `at` and `used`
-- as they were when it was written. It is kept from the first weight or settlement.
local LOWS = 32

local function push_low(lows, level)
  while #lows > 0 and lows[#lows][2] >= level do
    table.remove(lows)
  end
  table.insert(lows, { now, level })
  if #lows > LOWS then
    local closest = 2
    for i = 3, #lows do
      if lows[i][2] - lows[i - 1][2] < lows[closest][2] - lows[closest - 1][2] then
        closest = i
      end
    end
    lows[closest - 1][1] = table.remove(lows, closest)[1]
  end
end

local function read_lows()
  local lows = {}
  for time, level in string.gmatch(state[6] or '', '(%d+) (%d+)') do
    table.insert(lows, { tonumber(time), tonumber(level) })
  end
  -- Version 0.1 does not keep the field. While it wrote, the bucket can only have refilled.
  local written = table.remove(lows) or { now, 0 }
  push_low(lows, math.min(used, math.max(0, written[2] - math.max(0, now - written[1]) * permits)))
  return lows
end

local function write_lows(lows)
  local words = {}
  for _, low in ipairs(lows) do
    table.insert(words, text(low[1]) .. ' ' .. text(low[2]))
  end
  table.insert(words, text(now) .. ' ' .. text(used))
  redis.call('HSET', key, 'lows', table.concat(words, ' '))
end

-- Takes up to `most` off the grant whose receipt is its time.
local function refund(lows, most)
  local first = 1
  while lows[first] and lows[first][1] <= receipt do
    first = first + 1
  end
  most = math.min(most, lows[first] and lows[first][2] or used)
  for i = first, #lows do
    lows[i][2] = lows[i][2] - most
  end
  while lows[first] and first > 1 and lows[first - 1][2] >= lows[first][2] do
    first = first - 1
    table.remove(lows, first)
  end
  return most
end

-- A token bucket. `used` is in millionths, so `permits` of them accrue each microsecond.
function count.rate()
  used = math.max(0, used - math.max(0, now - at) * permits)
  local lows = (state[6] or weight > 1 or action == 'settle') and read_lows()
  local cost, wait = weight * 1000000, 0
  local short = used + cost - capacity * 1000000
  if action == 'give back' then
    used = math.max(0, used - cost)
  elseif action == 'settle' then
    used = math.min(MOST * 1000000, used - refund(lows, less * 1000000) + more * 1000000)
  elseif short > 0 then
    wait = math.ceil(short / permits)
  else
    used, receipt = used + cost, now
  end
  if lows then
    write_lows(lows)
  end
  return wait, math.ceil(used / 1000000), 0, math.ceil(used / permits)
end

-- A sliding window, as a log of grants in numbered fields. Grants within one
-- grain share an entry and leave with the last, which errs on the side of the quota.
function count.window()
  local ENTRIES = 128
  -- Numbered from the clock, so that a receipt never fits an entry of a later log.
  local oldest = tonumber(state[4]) or now
  local newest = tonumber(state[5]) or now - 1

  local function write(number, first, last, granted)
    redis.call('HSET', key, text(number), text(first) .. ' ' .. text(last) .. ' ' .. text(granted))
  end
  local function read(number)
    local entry = redis.call('HGET', key, text(number))
    local first, last, granted = string.match(entry, '(%d+) (%d+) (%d+)')
    first, last, granted = tonumber(first), tonumber(last), tonumber(granted)
    if last > now then
      -- The clock was set back.
      first, last = now, now
      write(number, first, last, granted)
    end
    return first, last, granted
  end

  local function append(amount)
    local first, _, granted
    if oldest <= newest then
      first, _, granted = read(newest)
    end
    -- Grants that were given back leave empty entries, so a small quota's log can grow too.
    local long = permits > ENTRIES or newest - oldest >= ENTRIES
    local grain = long and period / ENTRIES or 0
    if not first or now - first > grain then
      newest, first, granted = newest + 1, now, 0
    end
    write(newest, first, now, granted + amount)
    used, receipt = used + amount, newest
  end

  while oldest <= newest do
    local _, last, granted = read(oldest)
    if granted > 0 and last + period > now then
      break
    end
    redis.call('HDEL', key, text(oldest))
    used, oldest = used - granted, oldest + 1
  end

  local wait, short = 0, used + weight - capacity
  more = math.min(more, MOST - used)
  if corrects and oldest <= receipt and receipt <= newest then
    local first, last, granted = read(receipt)
    local change = more - math.min(less, granted)
    write(receipt, first, last, granted + change)
    used = used + change
  elseif corrects then
    -- A grant that had no weight has no entry, so what it owes is counted from now.
    if more > 0 and age < period then
      append(more)
    end
  elseif short > 0 then
    for number = oldest, newest do
      local _, last, granted = read(number)
      short, wait = short - granted, last + period - now
      if short <= 0 then
        break
      end
    end
    wait = math.max(wait, 1)
  elseif weight > 0 then
    append(weight)
  end
  redis.call('HSET', key, 'oldest', text(oldest), 'newest', text(newest))
  if used <= 0 then
    return wait, 0, 0, 0
  end
  local function back(number)
    local _, last = read(number)
    return math.max(0, last + period - now)
  end
  return wait, used, back(oldest), back(newest)
end

local wait, in_use, first_back, last_back = count[kind]()

-- The callers that were promised a later permit would leave a refund unused.
if action == 'settle' then
  promised = math.max(0, promised - math.ceil(period * less / permits))
end

-- Each refused caller in the fleet is sent to a later permit than the one before.
if wait > 0 and action == 'spread' then
  local turn = math.max(wait, promised + math.ceil(period * weight / permits) - now)
  if turn > math.max(wait, horizon) then
    wait = wait + math.floor(math.max(0, horizon - wait) * random)
  else
    wait = turn
    if turn < within then
      promised = now + turn
    end
  end
end

redis.call('HSET', key, 'used', text(used), 'at', text(now), 'promised', text(promised))
-- Once permits have gone to waste, the callers that they were promised to are gone too.
redis.call('PEXPIRE', key, text(math.ceil(last_back / 1000) + 50))
return { wait, receipt, in_use, first_back, last_back }
