-- Applies a plan, or a batch of them. wire.py writes the request and reads the answer; callgate.state.plan says what steps mean.
--
-- A group is two keys that expire together, so clearing one takes the same time whatever it holds.
--
--   a hash          "r" name             -> expiry, written, version, JSON   a record
--                   "e" window holder    -> expiry, weight                   an entry
--                   "t" window           -> total
--   a sorted set    "w" window expiry holder                                 each window's entries, soonest first
--                   "x" expiry field                                         all that the group holds, soonest first
--
-- `window` is a name after its length. Times are big-endian doubles, which sort as text and lose no digits.

local FORMAT = 1
local TAKE, CHECK, DROP, EXPECT, READ, LIST, PUT, TOUCH, DELETE, CLEAR = 0, 2, 3, 4, 5, 6, 7, 8, 9, 10
local LIMB = 1e15
local WAIT_SCAN = 64
local SWEEP, PURGE = '64', '1000' -- how much that has expired goes with each write, and with a claim that needs room
local RECEIPT_MS = '120000'
local REQUIRED = 2 -- as `durability`; 1 only waits for a replica, and 0 does neither
local FOREVER = 1e11 -- seconds

local call, pack, unpack_from, sub = redis.call, struct.pack, struct.unpack, string.sub
local request = ARGV[1]
local writes, inspects, creates, durability, given_time, sequence, prefix, lane, position =
  unpack_from('>BBBBdc8I4c0I4c0', request)
local holder
local receipt_key = prefix .. 'receipt:' .. lane

local format, receipt = unpack(call('MGET', KEYS[1], receipt_key))
if format and tonumber(format) ~= FORMAT then
  return 'Fits data has format ' .. sub(format, 1, 20) .. ', and this callgate reads format ' .. FORMAT
    .. '; upgrade callgate, or use another namespace'
end
if not format and creates == 0 then
  return 'Fthere is no store in this database and namespace; give the same URL as the app'
end
if inspects == 1 then
  local info = redis.pcall('INFO', 'memory')
  local policy = type(info) == 'string' and string.match(info, 'maxmemory_policy:(%S+)')
  if not policy then
    return 'FINFO does not show its maxmemory-policy; allow this user the INFO command'
  elseif policy ~= 'noeviction' then
    return 'Fits maxmemory-policy is ' .. policy
      .. ', which could drop limits and side effects; set maxmemory-policy to noeviction'
  end
end

local has_replica = false
if durability > 0 then
  has_replica = string.find(call('INFO', 'replication'), 'state=online', 1, true)
  if durability == REQUIRED and not has_replica and not string.find(call('INFO', 'persistence'), 'aof_enabled:1', 1, true) then
    return 'Fit has no append-only file and no replica, so a crash would forget side effects and approvals; '
      .. 'set appendonly to yes, or accept that with durability=none in the URL'
  end
end

local function ask_to_wait(answer)
  return answer == '' and has_replica and 'W' or answer
end

if writes == 1 then
  if receipt then
    local this, last = unpack_from('>d', sequence), unpack_from('>d', receipt)
    if this <= last then
      call('PEXPIRE', receipt_key, RECEIPT_MS) -- a write, since WAIT covers only this connection's
      return this == last and ask_to_wait(sub(receipt, 9)) or '' -- nobody is waiting for an older one's answer
    end
  end
  -- A full server refuses a script's first write or none, and only one that can take memory. So this is first.
  call('SET', receipt_key, sequence, 'PX', RECEIPT_MS)
  if not format then
    call('SET', KEYS[1], FORMAT)
  end
  for i = 2, #ARGV do -- lanes whose last request was given up on, and must not land after this one
    call('SET', prefix .. 'receipt:' .. ARGV[i], pack('>d', math.huge), 'PX', RECEIPT_MS)
  end
end

local now, server_time, slack
do
  local time = call('TIME')
  server_time = time[1] + time[2] / 1e6
  if given_time < 0 then
    now, slack = server_time, 1
  else
    now, slack = given_time, 86400 -- an injected clock may stand still
  end
end
local UP_TO_NOW = pack('>d', now) .. '\255'

local groups, opened = {}, {}

local function open(name)
  local group = groups[name]
  if not group then
    group = { cells = prefix .. 'cells:' .. name, order = prefix .. 'order:' .. name, totals = {}, changed = false }
    groups[name], opened[#opened + 1] = group, group
  end
  return group
end

local function expiry_after(ttl)
  return pack('>d', math.max(0, now + ttl))
end

-- Totals. A weight has two limbs; a total has three, since claims without a cap can add up to anything.

local function total_of(group, window, stored)
  local total = group.totals[window]
  if not total then
    if stored == nil then
      stored = call('HGET', group.cells, 't' .. window)
    end
    total = { 0, 0, 0, false } -- the last says that it has yet to be saved
    if stored then
      total[1], total[2], total[3] = unpack_from('>ddd', stored)
    end
    group.totals[window] = total
  end
  return total
end

local function add(total, high, low)
  low = total[3] + low
  local carry = low >= LIMB and 1 or low < 0 and -1 or 0
  total[3] = low - carry * LIMB
  high = total[2] + high + carry
  carry = math.floor(high / LIMB)
  total[1], total[2], total[4] = total[1] + carry, high - carry * LIMB, true
end

-- Whether the total plus an amount is above zero. Rounding starts far from zero, so it cannot change the sign.
local function exceeds(total, high, low)
  return (total[1] * LIMB + (total[2] + high)) * LIMB + (total[3] + low) > 0
end

-- Records and entries.

local function insert(group, field, value)
  local expiry = sub(value, 1, 8)
  call('HSET', group.cells, field, value)
  call('ZADD', group.order, '0', 'x' .. expiry .. field)
  group.changed = true
end

local function enter(group, window, who, value)
  local expiry, field = sub(value, 1, 8), 'e' .. window .. who
  local high, low = unpack_from('>dd', value, 9)
  local total = total_of(group, window)
  add(total, high, low)
  call('HSET', group.cells, field, value, 't' .. window, pack('>ddd', total[1], total[2], total[3]))
  call('ZADD', group.order, '0', 'x' .. expiry .. field, '0', 'w' .. window .. expiry .. who)
  group.changed, total[4] = true, false
end

local function remove(group, fields, values)
  values = values or call('HMGET', group.cells, unpack(fields))
  local members = {}
  for i, field in ipairs(fields) do
    local value = values[i]
    if value then
      local expiry = sub(value, 1, 8)
      members[#members + 1] = 'x' .. expiry .. field
      if sub(field, 1, 1) == 'e' then
        local window = sub(field, 2, 5 + unpack_from('>I4', field, 2))
        local high, low = unpack_from('>dd', value, 9)
        add(total_of(group, window), -high, -low)
        members[#members + 1] = 'w' .. window .. expiry .. sub(field, #window + 2)
      end
    end
  end
  if members[1] then
    call('HDEL', group.cells, unpack(fields))
    call('ZREM', group.order, unpack(members))
    group.changed = true
  end
end

-- The fields of a window's soonest entries.
local function soonest(group, window, up_to, count)
  local fields = call('ZRANGEBYLEX', group.order, '[w' .. window, '(w' .. window .. up_to, 'LIMIT', '0', count)
  for i, member in ipairs(fields) do
    fields[i] = 'e' .. window .. sub(member, #window + 10)
  end
  return fields
end

-- When the window, plus an amount, will no longer exceed zero; nil if the soonest few entries do not tell.
local function fits_at(group, window, high, low)
  local rest = { unpack(total_of(group, window)) }
  for _, field in ipairs(soonest(group, window, '\255', WAIT_SCAN)) do
    local expiry, its_high, its_low = unpack_from('>ddd', call('HGET', group.cells, field))
    add(rest, -its_high, -its_low)
    if not exceeds(rest, high, low) then
      return expiry
    end
  end
end

local function if_live(record)
  return record and unpack_from('>d', record) > now and record
end

local function clear(group, kept)
  local window = pack('>I4c0', #kept, kept)
  local record, fields, values = false, {}, {}
  if kept ~= '' then
    record, fields = call('HGET', group.cells, 'r' .. kept), soonest(group, window, '\255', -1)
    for i, field in ipairs(fields) do
      values[i] = call('HGET', group.cells, field)
    end
  end
  call('UNLINK', group.cells, group.order)
  group.totals = {}
  if record then
    insert(group, 'r' .. kept, record)
  end
  for i, field in ipairs(fields) do
    enter(group, window, sub(field, #window + 2), values[i])
  end
end

-- Sheds some of what has expired, saves the totals, and lets the keys live as long as the last thing in them.
local function close(group)
  local expired = call('ZRANGEBYLEX', group.order, '[x', '(x' .. UP_TO_NOW, 'LIMIT', '0', SWEEP)
  if expired[1] then
    for i, member in ipairs(expired) do
      expired[i] = sub(member, 10)
    end
    remove(group, expired)
  end
  for window, total in pairs(group.totals) do
    if total[4] and exceeds(total, 0, 0) then
      call('HSET', group.cells, 't' .. window, pack('>ddd', total[1], total[2], total[3]))
    elseif total[4] then
      call('HDEL', group.cells, 't' .. window)
    end
  end
  local last = call('ZRANGE', group.order, '-1', '-1')[1]
  local left = last and unpack_from('>d', last, 2) - now
  if left and left > FOREVER then
    call('PERSIST', group.cells)
    call('PERSIST', group.order)
  elseif left then
    local at = string.format('%d000', server_time + math.max(left, 0) + slack + 1)
    call('PEXPIREAT', group.cells, at)
    call('PEXPIREAT', group.order, at)
  end
end

-- The plan.

local found, taken, wait
local again = false
local repeatable = true -- whether running the steps so far once more would change nothing

local function report(index, name, record)
  if if_live(record) then
    found[#found + 1] = pack('>I4I4I4', index, #name, #record) .. name .. record
  end
end

-- Returns whether the plan goes on.
local function apply_to_window(op, group, name, ttl, numbers)
  local window = pack('>I4c0', #name, name)
  local field = 'e' .. window .. holder
  local stored = call('HMGET', group.cells, field, 't' .. window)
  local total = total_of(group, window, stored[2])
  if stored[1] then
    remove(group, { field }, stored)
  end
  if op == DROP then
    return true
  end
  local high, low, cap_high, cap_low = unpack_from('>dddd', numbers)
  local over_high, over_low = high - cap_high, low - cap_low
  local purged = false
  while exceeds(total, over_high, over_low) do
    local expired = soonest(group, window, UP_TO_NOW, PURGE)
    if not expired[1] then
      local expiry = fits_at(group, window, over_high, over_low)
      wait = expiry and expiry - now or ttl
      return false
    elseif purged and repeatable then
      again = true -- let other clients in; this one will ask again
      return false
    end
    remove(group, expired)
    purged = true
  end
  if op ~= CHECK and high + low > 0 then
    enter(group, window, holder, expiry_after(ttl) .. sub(numbers, 1, 16))
    if op == TAKE then
      taken[#taken + 1] = { group, field }
    end
  end
  return true
end

local function apply_to_record(op, group, name, ttl, detail, index)
  local field = 'r' .. name
  local record = call('HGET', group.cells, field)
  if op == EXPECT then
    return detail == (if_live(record) and sub(record, 17, 20 + unpack_from('>I4', record, 17)) or '')
  elseif op == READ then
    report(index, name, record)
    return true
  end
  remove(group, { field }, { record })
  if op == PUT then
    insert(group, field, expiry_after(ttl) .. pack('>d', now) .. detail)
  elseif op == TOUCH and if_live(record) then
    insert(group, field, expiry_after(ttl) .. sub(record, 9))
  end
  return true
end

-- Reports a group's records, or one page of them. Returns the next page's cursor.
local function list(group, cursor, page_size, index)
  local cells
  if page_size == '' then
    cursor, cells = '0', call('HGETALL', group.cells)
  else
    cursor, cells = unpack(call('HSCAN', group.cells, cursor == '' and '0' or cursor, 'COUNT', page_size))
  end
  for i = 1, #cells, 2 do
    report(index, sub(cells[i], 2), sub(cells[i], 1, 1) == 'r' and cells[i + 1])
  end
  return cursor == '0' and '' or cursor
end

local function apply_next_plan()
  local step_count
  holder, step_count, position = unpack_from('>I4c0I4', request, position)
  found, taken, wait = {}, {}, 0
  local failed, asked, reads, cursor = -1, {}, false, ''
  for index = 0, step_count - 1 do
    local op, ttl, group, name, detail
    op, ttl, group, name, detail, position = unpack_from('>BdI4c0I4c0I4c0', request, position)
    group = open(group)
    if op == EXPECT or op == READ then
      asked[#asked + 1] = { index, group, name }
    end
    if failed >= 0 or op > CLEAR then -- nothing to do: `durability` has said what SYNC asks for
    elseif op == LIST then
      cursor = list(group, name, detail, index)
    elseif op == CLEAR then
      clear(group, name)
    elseif not (op <= DROP and apply_to_window or apply_to_record)(op, group, name, ttl, detail, index) then
      failed = index
    end
    reads = reads or op == READ or op == LIST
    repeatable = repeatable and (op < PUT or op == TOUCH and ttl > 0)
  end

  if failed >= 0 then
    for _, entry in ipairs(taken) do
      remove(entry[1], { entry[2] })
    end
    found = {}
    for _, step in ipairs(asked) do
      report(step[1], step[3], call('HGET', step[2].cells, 'r' .. step[3]))
    end
  end
  if failed >= 0 or reads then
    return 'R' .. pack('>di4dI4c0', now, failed, wait, #cursor, cursor) .. table.concat(found)
  end
  return ''
end

local answer = apply_next_plan()
if position <= #request and not again then
  local answers = { 'B', pack('>I4', #answer), answer }
  repeatable = false
  while position <= #request do
    answer = apply_next_plan()
    answers[#answers + 1] = pack('>I4', #answer) .. answer
  end
  answer = table.concat(answers)
end
for _, group in ipairs(opened) do
  if group.changed then
    close(group)
  end
end

if again then
  answer = 'A'
end
if writes == 1 and answer ~= '' then
  call('SET', receipt_key, sequence .. answer, 'PX', RECEIPT_MS)
end
return ask_to_wait(answer)
