-- The count of one limiter, in the hash KEYS[1]. Times are microseconds on the
-- server's clock. Every number that is kept is whole and below 2^53, and so exact.
--
-- Returns the wait (0 if granted), a receipt for the grant, and the permits in use.

local key = KEYS[1]
local kind, permits, period, capacity = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local action, weight, receipt = ARGV[5], tonumber(ARGV[6]), tonumber(ARGV[7])
local horizon, random = tonumber(ARGV[8]), tonumber(ARGV[9])

-- Lua's own conversion keeps only 14 digits.
local function text(number)
  return string.format('%.0f', number)
end

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local state = redis.call('HMGET', key, 'used', 'at', 'promised', 'oldest', 'newest')
local used, at = tonumber(state[1]) or 0, tonumber(state[2]) or now
-- The time that the latest refused caller was told to return at.
local promised = now >= at and tonumber(state[3]) or 0

-- Each kind gives the wait, the permits in use, and how long its state matters.
local count = {}

-- A token bucket. `used` is in millionths, so `permits` of them accrue each microsecond.
function count.rate()
  used = math.max(0, used - math.max(0, now - at) * permits)
  local cost, wait = weight * 1000000, 0
  local short = used + cost - capacity * 1000000
  if action == 'give back' then
    used = math.max(0, used - cost)
  elseif short > 0 then
    wait = math.ceil(short / permits)
  else
    used = used + cost
  end
  return wait, math.ceil(used / 1000000), used / permits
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

  while oldest <= newest do
    local _, last, granted = read(oldest)
    if granted > 0 and last + period > now then
      break
    end
    redis.call('HDEL', key, text(oldest))
    used, oldest = used - granted, oldest + 1
  end

  local wait, short = 0, used + weight - capacity
  if action == 'give back' then
    if oldest <= receipt and receipt <= newest then
      local first, last, granted = read(receipt)
      local returned = math.min(weight, granted)
      write(receipt, first, last, granted - returned)
      used = used - returned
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
    write(newest, first, now, granted + weight)
    used, receipt = used + weight, newest
  end
  redis.call('HSET', key, 'oldest', text(oldest), 'newest', text(newest))
  return wait, used, used > 0 and period or 0
end

local wait, in_use, lifetime = count[kind]()

-- Each refused caller in the fleet is sent to a later permit than the one before.
if wait > 0 and action == 'spread' then
  local turn = math.max(wait, promised + math.ceil(period * weight / permits) - now)
  if turn > math.max(wait, horizon) then
    wait = wait + math.floor(math.max(0, horizon - wait) * random)
  else
    wait, promised = turn, now + turn
  end
end

redis.call('HSET', key, 'used', text(used), 'at', text(now), 'promised', text(promised))
-- Once permits have gone to waste, the callers that they were promised to are gone too.
redis.call('PEXPIRE', key, text(math.ceil(lifetime / 1000) + 50))
return { wait, receipt, in_use }
