-- The life of a job. With attempts.lua and upkeep.lua, this is one script.
-- Each operation is atomic, and safe to repeat after a lost reply.
--
-- Keys, under "<namespace>:v1:". v1 is the format version. Times are Redis's, in milliseconds.
--
--   job:<id>          hash    the fields in SHOWN, and header (JobHeader), digest, request,
--                             job_ms, result_ms, record_ms, size, claim (the last attempt's),
--                             and pools (those that may run it, the better one first)
--   input:<id>        list    VoteColumns or PackedVotes; deleted when the job ends
--   result:<id>       list    a Summary, then ResultColumns
--   staged:<claim>    list    ResultColumns on their way to becoming a result
--   request:<hash>    string  the job that a request id made
--   jobs              zset    every id, in lexical order, which is the order of creation
--   expiry            zset    ended jobs, by when their record goes
--   queued:<pool>     zset    waiting jobs, by when they began to wait
--   passes:<pool>     string  how many jobs in a row have gone ahead of the one waiting longest
--   running           set     jobs that a worker has taken
--   uploads           zset    uploads under way, by when they count as abandoned
--   held              hash    bytes of input by job or upload; the field "total" is their sum
--   reserved          hash    bytes kept free for each large result to come
--   events            stream  the fields in SHOWN, and previous (the id before) and summary
--   last-event        string  the newest event's id, which outlives trimming
--   workers           hash    Worker messages by name
--   workers:<pool>    zset    worker names, by their last heartbeat
--   bull:<pool>:*             BullMQ's own; see queue.py

local prefix, operation = ARGV[1], ARGV[2]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- record is a Job holding what never changes; failure and progress are messages too.
local SHOWN = {'record', 'state', 'attempts', 'worker', 'created', 'started', 'finished',
               'failure', 'progress', 'pool', 'device', 'unserved'}
local QUEUED, RUNNING, SUCCEEDED, FAILED, CANCELLED = '1', '2', '3', '4', '5'
local POOLS = {'cpu', 'gpu'}
-- A worker that has sent no heartbeat for this long is gone.
local SILENCE_MS = 6000
local ops = {}

local function key(name) return prefix .. name end
local function job(id) return key('job:' .. id) end
local function field(id, name) return redis.call('HGET', job(id), name) end

local function is_open(id)
  local state = field(id, 'state')
  return state == QUEUED or state == RUNNING
end

local function shown(id)
  local fields = {}
  for index, value in ipairs(redis.call('HMGET', job(id), unpack(SHOWN))) do
    if value then
      table.insert(fields, SHOWN[index])
      table.insert(fields, value)
    end
  end
  return fields
end

local function emit(id, summary)
  local previous = redis.call('GET', key('last-event')) or '0-0'
  local event = redis.call('XADD', key('events'), '*', 'previous', previous,
                           'summary', summary or '', unpack(shown(id)))
  redis.call('SET', key('last-event'), event)
end

local function release(id)
  local bytes = redis.call('HGET', key('held'), id)
  if bytes then
    redis.call('HDEL', key('held'), id)
    if bytes ~= '0' then redis.call('HINCRBY', key('held'), 'total', '-' .. bytes) end
  end
  redis.call('UNLINK', key('input:' .. id))
  redis.call('ZREM', key('uploads'), id)
end

local function leave_queue(id)
  for _, pool in ipairs(POOLS) do redis.call('ZREM', key('queued:' .. pool), id) end
  redis.call('HDEL', job(id), 'unserved')
end

-- The first of the job's pools that has a live worker. With none, the CPU's if that is allowed.
local function best_pool(id)
  local allowed = field(id, 'pools') or 'cpu gpu'
  for pool in string.gmatch(allowed, '%a+') do
    if redis.call('ZCOUNT', key('workers:' .. pool), now - SILENCE_MS, '+inf') > 0 then
      return pool, true
    end
  end
  return string.match(allowed, 'cpu') or allowed, false
end

local function join_queue(id, since)
  local pool, is_served = best_pool(id)
  leave_queue(id)
  redis.call('HSET', job(id), 'state', QUEUED, 'pool', pool)
  redis.call('HDEL', job(id), 'progress', 'device')
  if not is_served then redis.call('HSET', job(id), 'unserved', 1) end
  redis.call('SREM', key('running'), id)
  redis.call('ZADD', key('queued:' .. pool), since, id)
  emit(id)
end

-- The only way into a final state. Callers check `is_open`, so the first writer wins.
local function conclude(id, state, failure, summary)
  redis.call('HSET', job(id), 'state', state, 'finished', now)
  redis.call('HDEL', job(id), 'progress', 'header', 'claim')
  if failure then redis.call('HSET', job(id), 'failure', failure) end
  release(id)
  leave_queue(id)
  redis.call('SREM', key('running'), id)
  redis.call('HDEL', key('reserved'), id)
  local ends = now + field(id, 'record_ms')
  redis.call('PEXPIREAT', job(id), ends)
  local request = field(id, 'request')
  if request ~= '' then redis.call('PEXPIREAT', key('request:' .. request), ends) end
  redis.call('ZADD', key('expiry'), ends, id)
  emit(id, summary)
end

-- Input and large results may fill only 75% of maxmemory. The rest is for small results and events.
local function has_room(bytes)
  local info = redis.pcall('INFO', 'memory')  -- Managed services may forbid it, or hide the limit.
  local most = type(info) == 'string' and tonumber(string.match(info, '\nmaxmemory:(%d+)')) or 0
  if most == 0 then return true end
  for _, reserved in ipairs(redis.call('HVALS', key('reserved'))) do bytes = bytes + reserved end
  return tonumber(string.match(info, 'used_memory:(%d+)')) + bytes <= 0.75 * most
end

-- `coming` is the size of this chunk and of those declared to follow it.
-- The caller then appends the chunk itself, as passing it through here would copy it twice more.
function ops.stage(id, index, bytes, coming, reserve, most_held, upload_ms)
  local input = key('input:' .. id)
  if redis.call('LLEN', input) ~= tonumber(index) then return {'lost'} end
  local held = tonumber(redis.call('HGET', key('held'), 'total') or 0)
  if held + coming > tonumber(most_held) then return {'queue_full'} end
  if not has_room(coming + reserve) then return redis.error_reply('OOM no room for this job') end
  redis.call('HINCRBY', key('held'), id, bytes)
  redis.call('HINCRBY', key('held'), 'total', bytes)
  redis.call('ZADD', key('uploads'), now + upload_ms, id)
  return {'ok'}
end

function ops.abandon(id)
  if redis.call('ZSCORE', key('uploads'), id) then release(id) end
end

-- `digests` is a space-separated list of every digest that this content may be stored under.
function ops.find_request(request, digests)
  local id = request ~= '' and redis.call('GET', key('request:' .. request))
  local known = id and field(id, 'digest')
  if not known then return {'new'} end
  local is_same = string.find(' ' .. digests .. ' ', ' ' .. known .. ' ', 1, true)
  -- A request whose result has expired runs again. `digests` is empty until the upload ends.
  local is_gone = field(id, 'state') == SUCCEEDED and redis.call('EXISTS', key('result:' .. id)) == 0
  if is_gone and (digests == '' or is_same) then return {'new'} end
  return {is_same and 'repeated' or 'conflict', shown(id)}
end

-- Stages the last chunk and makes the job; the remaining arguments are its fields.
function ops.create(id, index, chunk, coming, reserve, most_held, upload_ms, request, digests, ...)
  local earlier = ops.find_request(request, digests)
  if earlier[1] ~= 'new' then return earlier end
  local staged = ops.stage(id, index, #chunk, coming, reserve, most_held, upload_ms)
  if staged[1] ~= 'ok' then return staged end
  redis.call('RPUSH', key('input:' .. id), chunk)
  redis.call('PERSIST', key('input:' .. id))
  redis.call('ZREM', key('uploads'), id)
  redis.call('HSET', job(id), 'created', now, 'request', request, ...)
  if reserve ~= '0' then redis.call('HSET', key('reserved'), id, reserve) end
  if request ~= '' then redis.call('SET', key('request:' .. request), id) end
  redis.call('ZADD', key('jobs'), 0, id)
  join_queue(id, now)
  return {'created', shown(id)}
end

function ops.get(...)
  local jobs = {}
  for index, id in ipairs({...}) do jobs[index] = shown(id) end
  return jobs
end

-- Three words for each of the `count` jobs up to `start`, newest first: its id, state and pool.
-- The state is 0 if its record has just expired.
function ops.states(start, count)
  local words = {}
  for index, id in ipairs(redis.call('ZREVRANGEBYLEX', key('jobs'), start, '-', 'LIMIT', 0, count)) do
    local fields = redis.call('HMGET', job(id), 'state', 'pool')
    words[index] = id .. ' ' .. (fields[1] or '0') .. ' ' .. (fields[2] or 'cpu')
  end
  return table.concat(words, ' ')
end

function ops.result(id, last)
  local result = key('result:' .. id)
  return {shown(id), redis.call('LLEN', result), redis.call('LRANGE', result, 0, last)}
end

function ops.small_result(id)
  local result = key('result:' .. id)
  return redis.call('LLEN', result) <= 2 and redis.call('LRANGE', result, 0, -1) or {}
end

function ops.cancel(id)
  if is_open(id) then conclude(id, CANCELLED) end
  return shown(id)
end
