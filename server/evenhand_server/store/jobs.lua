#!lua flags=allow-oom
-- The life of a job. Each operation is atomic, and safe to repeat after a lost reply.
-- It may write to a full Redis so that jobs can still end; `stage` is what refuses new data.
--
-- Keys, under "<namespace>:v1:". v1 is the format version. Times are Redis's, in milliseconds.
--
--   job:<id>          hash    the fields in SHOWN, and header (JobHeader), digest, request,
--                             claim, job_ms, result_ms, record_ms
--   input:<id>        list    VoteColumns; deleted when the job ends
--   result:<id>       list    a Summary, then ResultColumns
--   staged:<claim>    list    ResultColumns on their way to becoming a result
--   request:<hash>    string  the job that a request id made
--   jobs              zset    every id, in lexical order, which is the order of creation
--   expiry            zset    ended jobs, by when their record goes
--   queued            zset    waiting jobs, by when they were created
--   running           set     jobs that a worker has taken
--   unsent            zset    jobs that may not have reached the queue yet, by creation
--   uploads           zset    uploads under way, by when they count as abandoned
--   held              hash    bytes of input by job or upload; the field "total" is their sum
--   events            stream  the fields in SHOWN, and previous (the id before) and summary
--   last-event        string  the newest event's id, which outlives trimming
--   workers           hash    Worker messages by name
--   workers-seen      zset    worker names, by their last heartbeat
--   queue:*                   pydocket's own

local prefix, operation = ARGV[1], ARGV[2]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- record is a Job holding what never changes; failure and progress are messages too.
local SHOWN = {'record', 'state', 'attempts', 'worker', 'created', 'started', 'finished',
               'failure', 'progress'}
local QUEUED, RUNNING, SUCCEEDED, FAILED, CANCELLED = '1', '2', '3', '4', '5'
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
  redis.call('ZREM', key('queued'), id)
  redis.call('ZREM', key('unsent'), id)
end

-- The only way into a final state. Callers check `is_open`, so the first writer wins.
local function conclude(id, state, failure, summary)
  redis.call('HSET', job(id), 'state', state, 'finished', now)
  redis.call('HDEL', job(id), 'progress', 'header', 'claim')
  if failure then redis.call('HSET', job(id), 'failure', failure) end
  release(id)
  leave_queue(id)
  redis.call('SREM', key('running'), id)
  local ends = now + field(id, 'record_ms')
  redis.call('PEXPIREAT', job(id), ends)
  local request = field(id, 'request')
  if request ~= '' then redis.call('PEXPIREAT', key('request:' .. request), ends) end
  redis.call('ZADD', key('expiry'), ends, id)
  emit(id, summary)
end

-- Workers and the queue need room too, so input may fill only this share of maxmemory.
local function has_room(bytes)
  local info = redis.call('INFO', 'memory')
  local most = tonumber(string.match(info, '\nmaxmemory:(%d+)'))
  return most == 0 or tonumber(string.match(info, 'used_memory:(%d+)')) + bytes <= 0.75 * most
end

-- `coming` is the size of this chunk and of those declared to follow it.
function ops.stage(id, index, chunk, coming, most_held, upload_ms)
  local input = key('input:' .. id)
  if redis.call('LLEN', input) ~= tonumber(index) then return {'lost'} end
  local held = tonumber(redis.call('HGET', key('held'), 'total') or 0)
  if held + coming > tonumber(most_held) then return {'queue_full'} end
  if not has_room(tonumber(coming)) then return {'redis_full'} end
  redis.call('RPUSH', input, chunk)
  redis.call('HINCRBY', key('held'), id, #chunk)
  redis.call('HINCRBY', key('held'), 'total', #chunk)
  redis.call('ZADD', key('uploads'), now + upload_ms, id)
  return {'ok'}
end

function ops.abandon(id)
  if redis.call('ZSCORE', key('uploads'), id) then release(id) end
end

function ops.find_request(request, digest)
  local id = request ~= '' and redis.call('GET', key('request:' .. request))
  local known = id and field(id, 'digest')
  if not known then return {'new'} end
  return {known == digest and 'repeated' or 'conflict', shown(id)}
end

-- Stages the last chunk and makes the job; the remaining arguments are its fields.
function ops.create(id, index, chunk, coming, most_held, upload_ms, request, digest, ...)
  local earlier = ops.find_request(request, digest)
  if earlier[1] ~= 'new' then return earlier end
  local staged = ops.stage(id, index, chunk, coming, most_held, upload_ms)
  if staged[1] ~= 'ok' then return staged end
  redis.call('ZREM', key('uploads'), id)
  redis.call('HSET', job(id), 'state', QUEUED, 'created', now, 'request', request,
             'digest', digest, ...)
  if request ~= '' then redis.call('SET', key('request:' .. request), id) end
  redis.call('ZADD', key('jobs'), 0, id)
  redis.call('ZADD', key('queued'), now, id)
  redis.call('ZADD', key('unsent'), now, id)
  emit(id)
  return {'created', shown(id)}
end

function ops.get(...)
  local jobs = {}
  for index, id in ipairs({...}) do jobs[index] = shown(id) end
  return jobs
end

function ops.result(id, last)
  local result = key('result:' .. id)
  return {shown(id), redis.call('LLEN', result), redis.call('LRANGE', result, 0, last)}
end

function ops.small_result(id)
  local result = key('result:' .. id)
  return redis.call('LLEN', result) <= 2 and redis.call('LRANGE', result, 0, -1) or {}
end

function ops.begin(id, claim, worker, most_attempts, failure)
  if not is_open(id) then return {'ended'} end
  if field(id, 'claim') ~= claim then
    if tonumber(field(id, 'attempts') or 0) >= tonumber(most_attempts) then
      conclude(id, FAILED, failure)
      return {'gave_up'}
    end
    redis.call('HINCRBY', job(id), 'attempts', 1)
    redis.call('HSET', job(id), 'state', RUNNING, 'claim', claim, 'worker', worker, 'started', now)
    redis.call('HDEL', job(id), 'progress')
    leave_queue(id)
    redis.call('SADD', key('running'), id)
    emit(id)
  end
  local input = key('input:' .. id)
  return {'begun', shown(id), field(id, 'header'), field(id, 'job_ms'),
          redis.call('LLEN', input), redis.call('LINDEX', input, 0)}
end

function ops.report(id, progress)
  if not is_open(id) then return 0 end
  if progress ~= '' then
    redis.call('HSET', job(id), 'progress', progress)
    emit(id)
  end
  return 1
end

-- `staged` chunks wait under the claim; any further arguments are the last chunks.
function ops.succeed(id, claim, staged, summary, in_event, ...)
  local staging, result = key('staged:' .. claim), key('result:' .. id)
  if not is_open(id) then
    redis.call('UNLINK', staging)
    return 'ended'
  end
  if redis.call('LLEN', staging) ~= tonumber(staged) then return 'lost' end
  if staged ~= '0' then redis.call('RENAME', staging, result) end
  redis.call('LPUSH', result, summary)
  if select('#', ...) > 0 then redis.call('RPUSH', result, ...) end
  redis.call('PEXPIRE', result, field(id, 'result_ms'))
  conclude(id, SUCCEEDED, nil, in_event == '1' and summary or nil)
  return 'ok'
end

function ops.fail(id, failure)
  if not is_open(id) then return 0 end
  conclude(id, FAILED, failure)
  return 1
end

function ops.cancel(id)
  if is_open(id) then conclude(id, CANCELLED) end
  return shown(id)
end

function ops.heartbeat(name, worker)
  redis.call('HSET', key('workers'), name, worker)
  redis.call('ZADD', key('workers-seen'), now, name)
end

function ops.retire(name)
  redis.call('HDEL', key('workers'), name)
  redis.call('ZREM', key('workers-seen'), name)
end

function ops.workers(silence_ms)
  local names = redis.call('ZRANGEBYSCORE', key('workers-seen'), now - silence_ms, '+inf')
  return #names > 0 and redis.call('HMGET', key('workers'), unpack(names)) or {}
end

local function due(name, before)
  return redis.call('ZRANGEBYSCORE', key(name), '-inf', before, 'LIMIT', 0, 2000)
end

-- Clears out what has had its time. Returns jobs to enqueue, jobs to dequeue, and a census.
function ops.sweep(queue_ms, failure, event_ms, most_events, silence_ms)
  for _, id in ipairs(due('uploads', now)) do release(id) end
  for _, name in ipairs(due('workers-seen', now - silence_ms)) do ops.retire(name) end
  for _, id in ipairs(due('expiry', now)) do
    redis.call('ZREM', key('expiry'), id)
    redis.call('ZREM', key('jobs'), id)
  end
  local expired = due('queued', now - queue_ms)
  for _, id in ipairs(expired) do
    if is_open(id) then conclude(id, FAILED, failure) else leave_queue(id) end
  end
  redis.call('XTRIM', key('events'), 'MINID', math.max(0, now - event_ms))
  redis.call('XTRIM', key('events'), 'MAXLEN', most_events)
  local oldest = redis.call('ZRANGE', key('queued'), 0, 0, 'WITHSCORES')[2]
  return {due('unsent', now - 2000), expired, redis.call('ZCARD', key('queued')),
          oldest and now - oldest or 0, redis.call('SCARD', key('running')),
          redis.call('ZCARD', key('workers-seen')),
          tonumber(redis.call('HGET', key('held'), 'total') or 0)}
end

return ops[operation](unpack(ARGV, 3))
